package main

import (
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type (
	terms  struct{ Category, DateTime, Expires int64 }
	amount struct{ Price, DateTime int64 }
	winner struct{ Category, Price int64 }
)

type meanPrice struct {
	Auctions int64 `json:"auctions"`
	Sum      int64 `json:"sum"`
	Average  int64 `json:"average"`
}

// q4 keeps the mean winning price of each category. It is a join, a view of each auction's best bid, and a grouping.
func q4(_ *processor.Job, in *events) {
	type record = processor.Record[int64, processor.Pair[terms, amount]]

	valid := matchBids(in,
		func(a *Auction) terms { return terms{a.Category, a.DateTime, a.Expires} },
		func(b *Bid) amount { return amount{b.Price, b.DateTime} },
	).Filter(func(r record) bool {
		auction, bid := r.Value.Left, r.Value.Right
		return auction.DateTime <= bid.DateTime && bid.DateTime <= auction.Expires
	})
	winners := processor.Apply(valid, "winners", codec.Tuple[winner](), func(best winner, _ bool, r record) (winner, bool, error) {
		return winner{r.Value.Left.Category, max(best.Price, r.Value.Right.Price)}, true, nil
	})

	categories := processor.GroupBy(winners, "categories", codec.Int64, func(_ int64, w winner) int64 { return w.Category })
	auctions, sum := processor.Count(categories), processor.Sum(categories, func(w winner) int64 { return w.Price })
	processor.Select(categories, codec.JSON[meanPrice](), func(_ int64, g processor.Group) meanPrice {
		return meanPrice{auctions.Of(g), sum.Of(g), sum.Of(g) / auctions.Of(g)}
	}).To(results[int64, meanPrice]())
}
