package main

import (
	"context"
	"slices"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

const topBids = 10

// ranking says how many places of an auction are taken, and the lowest price in them.
type ranking struct{ Taken, Lowest int64 }

// q19 keeps the ten highest bids of each auction. GroupStream and Top say that in three lines, but store all ten again
// whenever one changes. Here each bid has a place of its own.
func q19(job *processor.Job, in *events) {
	lists := results[int64, []Bid]()
	job.Writes(lists)

	byAuction := processor.Rekey(bids(in), "by-auction", codec.Int64, codec.Tuple[Bid](),
		func(r processor.Record[string, Bid]) int64 { return r.Value.Auction })
	rankings := processor.NewTable(byAuction.Stage(), "rankings", codec.Int64, codec.Tuple[ranking]())
	places := processor.NewTable(byAuction.Stage(), "places", codec.Tuple[place](), codec.Tuple[Bid]())

	byAuction.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[int64, Bid]) error {
		old, _ := rankings.Get(tx, r.Key)
		if old.Taken == topBids && r.Value.Price < old.Lowest {
			return nil
		}
		top := make([]Bid, min(old.Taken+1, topBids))
		for n := range old.Taken {
			top[n], _ = places.Get(tx, place{r.Key, n})
		}
		free := old.Taken
		if old.Taken == topBids {
			lowest := slices.MaxFunc(top, highestFirst)
			if highestFirst(r.Value, lowest) >= 0 {
				return nil
			}
			free = int64(slices.Index(top, lowest))
		}
		top[free] = r.Value
		places.Put(tx, place{r.Key, free}, r.Value)

		slices.SortFunc(top, highestFirst)
		rankings.Put(tx, r.Key, ranking{int64(len(top)), top[len(top)-1].Price})
		lists.Emit(tx, r.Key, top)
		return nil
	})
}
