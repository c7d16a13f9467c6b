package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/processor"
)

// wanted is an auction if it is in category 10. Of any other, it is enough to know that its bids need not wait.
type wanted struct {
	Auction *Auction `json:"auction,omitempty"`
}

type expandedBid struct {
	Bid     Bid      `json:"bid"`
	Auction *Auction `json:"auction"`
}

// q20 gives each bid in category 10 with its whole auction. It is a join of large records.
func q20(_ *processor.Job, in *events) {
	type record = processor.Record[int64, processor.Pair[wanted, Bid]]

	pairs := matchBids(in, func(a *Auction) *wanted {
		if a.Category != 10 {
			return &wanted{}
		}
		return &wanted{a}
	}, func(b *Bid) *Bid { return b })

	inCategory := pairs.Filter(func(r record) bool { return r.Value.Left.Auction != nil })
	processor.Map(inCategory, func(_ context.Context, _ *processor.Tx, r record) (expandedBid, error) {
		return expandedBid{r.Value.Right, r.Value.Left.Auction}, nil
	}).To(results[int64, expandedBid]())
}
