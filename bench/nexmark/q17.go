package main

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type auctionPrice struct{ Auction, Price int64 }

type auctionDay struct {
	Auction int64  `json:"auction"`
	Day     string `json:"day"`
}

type statistics struct {
	Bids    int64 `json:"bids"`
	Low     int64 `json:"low"`
	Middle  int64 `json:"middle"`
	High    int64 `json:"high"`
	Min     int64 `json:"min"`
	Max     int64 `json:"max"`
	Sum     int64 `json:"sum"`
	Average int64 `json:"average"`
}

func addPrice(s statistics, r processor.Record[int64, auctionPrice]) statistics {
	price := r.Value.Price
	switch {
	case price < 10_000:
		s.Low++
	case price < 1_000_000:
		s.Middle++
	default:
		s.High++
	}
	if s.Bids == 0 {
		s.Min = price
	}
	s.Bids, s.Min, s.Max, s.Sum = s.Bids+1, min(s.Min, price), max(s.Max, price), s.Sum+price
	s.Average = s.Sum / s.Bids
	return s
}

// q17 gives an auction's statistics for the day after each of its bids. It is a window that shows every update.
func q17(job *processor.Job, in *events) {
	report := results[auctionDay, statistics]()
	job.Writes(report)

	prices := pick(in, isBid, func(e Event) auctionPrice { return auctionPrice{e.Bid.Auction, e.Bid.Price} })
	byAuction := processor.Rekey(prices, "by-auction", codec.Int64, codec.Tuple[auctionPrice](),
		func(r processor.Record[string, auctionPrice]) int64 { return r.Value.Auction })
	days, _ := processor.Aggregate(byAuction, "days", processor.Tumbling(24*time.Hour).EveryUpdate(),
		processor.Fold[int64, auctionPrice, statistics]{Codec: codec.Tuple[statistics](), Add: addPrice})
	days.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[int64, processor.Window[statistics]]) error {
		report.Emit(tx, auctionDay{r.Key, r.Value.Start.UTC().Format(time.DateOnly)}, r.Value.Value)
		return nil
	})
}
