package main

import (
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

	// A bid is counted once, in its step of two seconds. That step's result, whose time is its last millisecond, goes into five windows.
	type counted = processor.Record[int64, processor.Window[int64]]
	steps, _ := processor.Aggregate(auctions, "steps", processor.Tumbling(hop), count[int64, int64]())
	counts, _ := processor.Aggregate(steps, "counts", processor.Hopping(size, hop), processor.Fold[int64, processor.Window[int64], int64]{
		Codec: codec.Int64,
		Add:   func(n int64, r counted) int64 { return n + r.Value.Value },
	})

	// Each task finds its own hottest auctions first.
	endOf := func(r counted) int64 { return r.Value.End.UnixMilli() }
	windows, _ := processor.AggregateBy(counts, "hottest", codec.Int64, endOf, processor.Tumbling(hop), processor.Fold[int64, processor.Window[int64], hottest]{
		Codec: codec.JSON[hottest](),
		Add:   func(best hottest, r counted) hottest { return hotter(best, hottest{r.Value.Value, []int64{r.Key}}) },
		Merge: hotter,
	})
	values(windows).To(results[int64, hottest]())
}
