package main

import (
	"context"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// q7 finds the highest bids of every ten seconds. One task sees each window, so the others first drop what cannot win.
func q7(job *processor.Job, in *events) {
	const size = 10 * time.Second
	windowOf := func(r processor.Record[string, Bid]) int64 { return r.Timestamp.Truncate(size).UnixMilli() }

	// Each task has a part of its own in this table.
	prices := processor.NewTable(job, "prices", codec.Int64, codec.Int64).TTL(processor.EventClock, size)
	candidates := processor.FlatMap(bids(in), func(_ context.Context, tx *processor.Tx, r processor.Record[string, Bid]) ([]Bid, error) {
		if best, _ := prices.Get(tx, windowOf(r)); r.Value.Price < best {
			return nil, nil
		}
		prices.Put(tx, windowOf(r), r.Value.Price)
		return []Bid{r.Value}, nil
	})

	byWindow := processor.Rekey(candidates, "by-window", codec.Int64, codec.JSON[Bid](), windowOf)
	windows, _ := processor.Aggregate(byWindow, "highest", processor.Tumbling(size), processor.Fold[int64, Bid, []Bid]{
		Codec: codec.JSON[[]Bid](),
		Add: func(best []Bid, r processor.Record[int64, Bid]) []Bid {
			best = append(best, r.Value)
			slices.SortFunc(best, highestFirst)
			highest := best[0].Price
			return slices.DeleteFunc(best, func(b Bid) bool { return b.Price < highest })
		},
	})
	values(windows).To(results[int64, []Bid]())
}
