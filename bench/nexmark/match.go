package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// part is an auction or a bid, as far as a query needs it.
type part[A, B any] struct {
	ID      int64 `json:"-"` // the auction's
	Auction *A    `json:"auction,omitempty"`
	Bid     *B    `json:"bid,omitempty"`
}

// known is an auction or, until that has come, the number of its bids.
type known[A any] struct {
	Auction *A  `json:"auction,omitempty"`
	Waiting int `json:"waiting,omitempty"`
}

type place struct {
	Auction int64
	Number  int
}

// matchBids pairs each bid with its auction. JoinStreams would keep every bid, in case its key got another auction.
// An id has only one, so here a bid is kept only until that has come.
func matchBids[A, B any](in *events, auction func(*Auction) *A, bid func(*Bid) *B) *processor.Stream[int64, processor.Pair[A, B]] {
	type record = processor.Record[int64, part[A, B]]
	type pair = processor.Pair[A, B]

	parts := pick(in, func(e Event) bool { return e.Auction != nil || e.Bid != nil }, func(e Event) part[A, B] {
		if e.Auction != nil {
			return part[A, B]{ID: e.Auction.ID, Auction: auction(e.Auction)}
		}
		return part[A, B]{ID: e.Bid.Auction, Bid: bid(e.Bid)}
	})
	byAuction := processor.Rekey(parts, "by-auction", codec.Int64, codec.JSON[part[A, B]](),
		func(r processor.Record[string, part[A, B]]) int64 { return r.Value.ID })
	auctions := processor.NewTable(byAuction.Stage(), "auctions", codec.Int64, codec.JSON[known[A]]())
	waiting := processor.NewTable(byAuction.Stage(), "waiting", codec.Tuple[place](), codec.JSON[B]())

	return processor.FlatMap(byAuction, func(_ context.Context, tx *processor.Tx, r record) (pairs []pair, _ error) {
		state, _ := auctions.Get(tx, r.Key)
		switch {
		case r.Value.Auction != nil:
			auctions.Put(tx, r.Key, known[A]{Auction: r.Value.Auction})
			for n := range state.Waiting {
				early, _ := waiting.Get(tx, place{r.Key, n})
				waiting.Delete(tx, place{r.Key, n})
				pairs = append(pairs, pair{Left: *r.Value.Auction, Right: early, HasLeft: true, HasRight: true})
			}
		case state.Auction != nil:
			pairs = append(pairs, pair{Left: *state.Auction, Right: *r.Value.Bid, HasLeft: true, HasRight: true})
		default:
			waiting.Put(tx, place{r.Key, state.Waiting}, *r.Value.Bid)
			auctions.Put(tx, r.Key, known[A]{Waiting: state.Waiting + 1})
		}
		return pairs, nil
	})
}
