package main

import (
	"cmp"
	"context"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Event is the input, and has at most one of its fields. Its record has no key, and the event's time as its timestamp.
// Times are in milliseconds since 1970, and prices in cents.
type Event struct {
	Person  *Person  `json:"person"`
	Auction *Auction `json:"auction"`
	Bid     *Bid     `json:"bid"`
}

// Person is someone who has just joined the site.
type Person struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	EmailAddress string `json:"emailAddress"`
	CreditCard   string `json:"creditCard"`
	City         string `json:"city"`
	State        string `json:"state"`
	DateTime     int64  `json:"dateTime"`
	Extra        string `json:"extra"`
}

// Auction is an item that has just gone on sale.
type Auction struct {
	ID          int64  `json:"id"`
	ItemName    string `json:"itemName"`
	Description string `json:"description"`
	InitialBid  int64  `json:"initialBid"`
	Reserve     int64  `json:"reserve"`
	DateTime    int64  `json:"dateTime"`
	Expires     int64  `json:"expires"`
	Seller      int64  `json:"seller"`
	Category    int64  `json:"category"`
	Extra       string `json:"extra"`
}

// Bid is an offer. Bids rank by their fields, in this order.
type Bid struct {
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Bidder   int64  `json:"bidder"`
	Auction  int64  `json:"auction"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	Extra    string `json:"extra"`
}

func highestFirst(a, b Bid) int {
	if a.Price != b.Price {
		return cmp.Compare(b.Price, a.Price)
	}
	return cmp.Or(cmp.Compare(b.DateTime, a.DateTime), cmp.Compare(b.Bidder, a.Bidder), cmp.Compare(b.Auction, a.Auction),
		cmp.Compare(b.Channel, a.Channel), cmp.Compare(b.URL, a.URL), cmp.Compare(b.Extra, a.Extra))
}

type events = processor.Stream[string, Event]

// pick is the stream of what take makes of each event for which keep is true.
func pick[V any](in *events, keep func(Event) bool, take func(Event) V) *processor.Stream[string, V] {
	kept := in.Filter(func(r processor.Record[string, Event]) bool { return keep(r.Value) })
	return processor.Map(kept, func(_ context.Context, _ *processor.Tx, r processor.Record[string, Event]) (V, error) {
		return take(r.Value), nil
	})
}

func isBid(e Event) bool { return e.Bid != nil }

func bids(in *events) *processor.Stream[string, Bid] {
	return pick(in, isBid, func(e Event) Bid { return *e.Bid })
}

// count is the fold that counts records.
func count[K, V any]() processor.Fold[K, V, int64] {
	return processor.Fold[K, V, int64]{
		Codec: codec.Int64,
		Add:   func(n int64, _ processor.Record[K, V]) int64 { return n + 1 },
		Merge: func(a, b int64) int64 { return a + b },
	}
}

// ids re-keys a stream of numbers by those numbers.
func ids(s *processor.Stream[string, int64], name string) *processor.Stream[int64, int64] {
	return processor.Rekey(s, name, codec.Int64, codec.Int64, func(r processor.Record[string, int64]) int64 { return r.Value })
}

// values drops the bounds of windows.
func values[K, V any](windows *processor.Stream[K, processor.Window[V]]) *processor.Stream[K, V] {
	return processor.Map(windows, func(_ context.Context, _ *processor.Tx, r processor.Record[K, processor.Window[V]]) (V, error) {
		return r.Value.Value, nil
	})
}
