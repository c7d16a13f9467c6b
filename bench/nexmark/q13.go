package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type enrichedBid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Value    string `json:"value"`
}

// q13 adds to each bid a row of a small table, which every worker holds whole.
func q13(job *processor.Job, in *events) {
	table := processor.Global(job, processor.NewTopic(*side, codec.JSON[int64](), codec.String))

	processor.FlatMap(bids(in), func(_ context.Context, tx *processor.Tx, r processor.Record[string, Bid]) ([]enrichedBid, error) {
		b := r.Value
		value, found := table.Get(tx, b.Auction%10_000)
		if !found {
			return nil, nil
		}
		return []enrichedBid{{b.Auction, b.Bidder, b.Price, b.DateTime, value}}, nil
	}).To(results[string, enrichedBid]())
}
