package main

import (
	"context"
	"errors"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// part is an auction or a bid, as far as a query needs it.
type part[A, B any] struct {
	ID      int64 // the auction's; it travels as the key
	IsBid   bool
	Auction A
	Bid     B
}

// partCodec writes a letter, and then the auction or the bid.
type partCodec[A, B any] struct {
	auctions codec.Codec[A]
	bids     codec.Codec[B]
}

func (c partCodec[A, B]) Append(dst []byte, p part[A, B]) ([]byte, error) {
	if p.IsBid {
		return c.bids.Append(append(dst, 'b'), p.Bid)
	}
	return c.auctions.Append(append(dst, 'a'), p.Auction)
}

func (c partCodec[A, B]) Decode(src []byte) (p part[A, B], err error) {
	if len(src) == 0 {
		return p, errors.New("it is neither an auction nor a bid")
	}
	if p.IsBid = src[0] == 'b'; p.IsBid {
		p.Bid, err = c.bids.Decode(src[1:])
	} else {
		p.Auction, err = c.auctions.Decode(src[1:])
	}
	return p, err
}

type place struct {
	Auction int64
	Number  int64
}

// matchBids pairs each bid with its auction. JoinStreams would keep every bid, in case its key got another auction.
// An id has only one, so here a bid is kept only until that has come.
func matchBids[A, B any](in *events, auction func(*Auction) A, bid func(*Bid) B) *processor.Stream[int64, processor.Pair[A, B]] {
	type record = processor.Record[int64, part[A, B]]
	type pair = processor.Pair[A, B]

	parts := pick(in, func(e Event) bool { return e.Auction != nil || e.Bid != nil }, func(e Event) part[A, B] {
		if e.Auction != nil {
			return part[A, B]{ID: e.Auction.ID, Auction: auction(e.Auction)}
		}
		return part[A, B]{ID: e.Bid.Auction, IsBid: true, Bid: bid(e.Bid)}
	})
	byAuction := processor.Rekey(parts, "by-auction", codec.Int64, partCodec[A, B]{codec.Tuple[A](), codec.Tuple[B]()},
		func(r processor.Record[string, part[A, B]]) int64 { return r.Value.ID })
	auctions := processor.NewTable(byAuction.Stage(), "auctions", codec.Int64, codec.Tuple[A]())
	waiting := processor.NewTable(byAuction.Stage(), "waiting", codec.Tuple[place](), codec.Tuple[B]())
	counts := processor.NewTable(byAuction.Stage(), "counts", codec.Int64, codec.Int64)

	return processor.FlatMap(byAuction, func(_ context.Context, tx *processor.Tx, r record) (pairs []pair, _ error) {
		if r.Value.IsBid {
			if known, found := auctions.Get(tx, r.Key); found {
				return []pair{{Left: known, Right: r.Value.Bid, HasLeft: true, HasRight: true}}, nil
			}
			count, _ := counts.Get(tx, r.Key)
			waiting.Put(tx, place{r.Key, count}, r.Value.Bid)
			counts.Put(tx, r.Key, count+1)
			return nil, nil
		}
		auctions.Put(tx, r.Key, r.Value.Auction)
		count, _ := counts.Get(tx, r.Key)
		counts.Delete(tx, r.Key)
		pairs = make([]pair, count)
		for n := range count {
			early, _ := waiting.Get(tx, place{r.Key, n})
			waiting.Delete(tx, place{r.Key, n})
			pairs[n] = pair{Left: r.Value.Auction, Right: early, HasLeft: true, HasRight: true}
		}
		return pairs, nil
	})
}
