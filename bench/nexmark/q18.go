package main

import (
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type bidderAuction struct {
	Bidder  int64 `json:"bidder"`
	Auction int64 `json:"auction"`
}

// q18 keeps each bidder's last bid in each auction. Behind a re-key, a view takes the record with the latest time.
func q18(_ *processor.Job, in *events) {
	byPair := processor.Rekey(bids(in), "by-pair", codec.Tuple[bidderAuction](), codec.Tuple[Bid](),
		func(r processor.Record[string, Bid]) bidderAuction {
			return bidderAuction{r.Value.Bidder, r.Value.Auction}
		})
	processor.AsView(byPair, "last", codec.Tuple[Bid]()).To(results[bidderAuction, Bid]())
}
