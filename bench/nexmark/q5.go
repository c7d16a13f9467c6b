package main

import (
	"context"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// hottest is the auctions that have the most bids.
type hottest struct {
	Bids     int64   `json:"bids"`
	Auctions []int64 `json:"auctions"`
}

func hotter(a, b hottest) hottest {
	switch {
	case a.Bids > b.Bids:
		return a
	case a.Bids < b.Bids:
		return b
	}
	return hottest{a.Bids, slices.Sorted(slices.Values(slices.Concat(a.Auctions, b.Auctions)))}
}

// q5 finds, every two seconds, the auctions with the most bids in the last ten. One window feeds another.
func q5(_ *processor.Job, in *events) {
	const size, hop = 10 * time.Second, 2 * time.Second

	auctions := ids(pick(in, isBid, func(e Event) int64 { return e.Bid.Auction }), "by-auction")
	counts, _ := processor.Aggregate(auctions, "counts", processor.Hopping(size, hop), count[int64, int64]())
	candidates := processor.Map(counts, func(_ context.Context, _ *processor.Tx, r processor.Record[int64, processor.Window[int64]]) (hottest, error) {
		return hottest{r.Value.Value, []int64{r.Key}}, nil
	})

	// A window's result has the window's last millisecond as its time.
	byEnd := processor.Rekey(candidates, "by-end", codec.Int64, codec.JSON[hottest](),
		func(r processor.Record[int64, hottest]) int64 { return r.Timestamp.UnixMilli() + 1 })
	windows, _ := processor.Aggregate(byEnd, "hottest", processor.Tumbling(hop), processor.Fold[int64, hottest, hottest]{
		Codec: codec.JSON[hottest](),
		Add:   func(best hottest, r processor.Record[int64, hottest]) hottest { return hotter(best, r.Value) },
		Merge: hotter,
	})
	values(windows).To(results[int64, hottest]())
}
