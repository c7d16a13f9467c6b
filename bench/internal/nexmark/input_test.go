package nexmark

import (
	"math"
	"testing"
)

func TestEventsFollowTheModel(t *testing.T) {
	var persons, auctions, bids, personSize, auctionSize, bidSize, hotAuction, hotBidder, hotSeller, early, below1000 float64
	tally := func(count *float64, condition bool) {
		if condition {
			*count++
		}
	}
	for _, e := range (Input{Events: 200_000, PerSecond: 10_000, Seed: 1}).events {
		hotPerson := firstID + int64(persons-1)/100*100
		if p := e.Person; p != nil {
			persons++
			personSize += float64(8 + len(p.Name+p.EmailAddress+p.CreditCard+p.City+p.State+p.Extra))
		}
		if a := e.Auction; a != nil {
			auctions++
			auctionSize += float64(48 + len(a.ItemName+a.Description+a.Extra))
			tally(&hotSeller, a.Seller == hotPerson)
		}
		if b := e.Bid; b != nil {
			bids++
			bidSize += float64(32 + len(b.Extra))
			tally(&hotAuction, b.Auction == firstID+int64(auctions-1)/100*100)
			tally(&hotBidder, b.Bidder == hotPerson+1)
			tally(&early, b.Auction >= firstID+int64(auctions))
			tally(&below1000, b.Price < 1000_00)
		}
	}
	for name, figure := range map[string]struct{ got, want float64 }{
		"auctions for each person": {auctions / persons, 3}, "bids for each person": {bids / persons, 46},
		"a person's size": {personSize / persons, 200}, "an auction's size": {auctionSize / auctions, 500}, "a bid's size": {bidSize / bids, 100},
		"bids in the hot auction": {hotAuction / bids, 0.5}, "bids of the hot bidder": {hotBidder / bids, 0.75},
		"auctions of the hot seller": {hotSeller / auctions, 0.75},
		"bids before their auction":  {early / bids, 0.5 * 10 / 111}, "bids below $1,000": {below1000 / bids, 0.5},
	} {
		if math.Abs(figure.got/figure.want-1) > 0.03 {
			t.Errorf("%s: got %g, want %g", name, figure.got, figure.want)
		}
	}
}

// The events of the queries' test are too sparse for these edges.
func TestAnswersAtTheirEdges(t *testing.T) {
	at := func(millis, price int64) *bid { return &bid{DateTime: millis, Price: price, Bidder: 7, Auction: 1} }
	last := at(19_999, 50)
	in := tables{
		auctions: map[int64]*auction{1: {ID: 1, Category: 10, DateTime: 1, Expires: 9_999}},
		bids:     []*bid{at(0, 90), at(9_999, 20), at(19_999, 70), last},
	}
	for name, test := range map[string]struct {
		solve func(tables, *Answer)
		rows  [][2]string
	}{
		"a whole gap ends a session": {sessions, [][2]string{{`{"bidder":7,"start":0,"end":19999}`, "2"}, {`{"bidder":7,"start":19999,"end":29999}`, "2"}}},
		"a bid counts until expiry":  {meanPrices, [][2]string{{"10", `{"auctions":1,"sum":20,"average":20}`}}},
		"either last bid will do":    {lastBids, [][2]string{{`{"bidder":7,"auction":1}`, string(encode(last))}}},
	} {
		answer := &Answer{rows: map[uint64]int32{}}
		test.solve(in, answer)
		checker := answer.NewChecker(false)
		for _, row := range test.rows {
			checker.Observe([]byte(row[0]), []byte(row[1]))
		}
		if err := checker.Err(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
