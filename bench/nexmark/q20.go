package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/processor"
)

type expandedBid struct {
	Bid     Bid     `json:"bid"`
	Auction Auction `json:"auction"`
}

// q20 gives each bid in category 10 with its whole auction. It is a join of large records.
func q20(_ *processor.Job, in *events) {
	type record = processor.Record[int64, processor.Pair[Auction, Bid]]

	pairs := matchBids(in, func(a *Auction) Auction {
		if a.Category != 10 {
			return Auction{} // It is enough to know that its bids need not wait.
		}
		return *a
	}, func(b *Bid) Bid { return *b })

	inCategory := pairs.Filter(func(r record) bool { return r.Value.Left.Category == 10 })
	processor.Map(inCategory, func(_ context.Context, _ *processor.Tx, r record) (expandedBid, error) {
		return expandedBid{r.Value.Right, r.Value.Left}, nil
	}).To(results[int64, expandedBid]())
}
