package main

import (
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// q19 keeps the ten highest bids of each auction. It is a grouping with no window.
func q19(_ *processor.Job, in *events) {
	auctions := processor.GroupStream(bids(in), "auctions", codec.Int64, func(_ string, b Bid) int64 { return b.Auction })
	top := processor.Top(auctions, 10, func(_ string, b Bid) Bid { return b })
	processor.Select(auctions, codec.JSON[[]Bid](), func(_ int64, g processor.Group) []Bid { return top.Of(g) }).To(results[int64, []Bid]())
}
