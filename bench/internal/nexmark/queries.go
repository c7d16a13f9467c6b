package nexmark

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// A Query is one of the suite's.
type Query struct {
	Name, About string
	// Updates says that an output replaces the one before it with the same key.
	Updates bool
	// Windowed says that a key has one output, when its window has closed.
	Windowed bool

	solve func(tables, *Answer)
}

// Queries are in the order of their numbers.
var Queries = []Query{
	{Name: "q0", About: "every bid, as it is", solve: passThrough},
	{Name: "q3", About: "local sellers of a category", solve: localSellers},
	{Name: "q4", About: "mean winning price by category", solve: meanPrices, Updates: true},
	{Name: "q5", About: "hot auctions, in hopping windows", solve: hotAuctions, Windowed: true},
	{Name: "q7", About: "highest bid of each window", solve: highestBids, Windowed: true},
	{Name: "q8", About: "new persons who sell at once", solve: newSellers},
	{Name: "q11", About: "bids in each bidder's sessions", solve: sessions, Windowed: true},
	{Name: "q13", About: "bids with a small table's rows", solve: enriched},
	{Name: "q17", About: "statistics by auction and day", solve: statistics, Updates: true},
	{Name: "q18", About: "last bid by bidder and auction", solve: lastBids, Updates: true},
	{Name: "q19", About: "top ten bids of each auction", solve: topBids, Updates: true},
	{Name: "q20", About: "bids with their auctions", solve: bidsWithAuctions},
}

// The span of a window and of a session's gap, and the step of a hopping window, in milliseconds.
const span, hop = 10_000, 2_000

// tables hold a whole input. Bids are in the order of their times.
type tables struct {
	persons  map[int64]*person
	auctions map[int64]*auction
	bids     []*bid
}

// Answer works out the right outputs for an input.
func (q Query) Answer(in Input) *Answer {
	t := tables{persons: map[int64]*person{}, auctions: map[int64]*auction{}}
	for _, e := range in.events {
		switch {
		case e.Person != nil:
			t.persons[e.Person.ID] = e.Person
		case e.Auction != nil:
			t.auctions[e.Auction.ID] = e.Auction
		default:
			t.bids = append(t.bids, e.Bid)
		}
	}
	a := &Answer{query: q, rows: map[uint64]int32{}}
	q.solve(t, a)
	return a
}

func groupBy[K comparable](bids []*bid, key func(*bid) K) map[K][]*bid {
	groups := map[K][]*bid{}
	for _, b := range bids {
		groups[key(b)] = append(groups[key(b)], b)
	}
	return groups
}

// ranked sorts bids from the highest price down. Their other fields decide a tie.
func ranked(bids []*bid) []*bid {
	slices.SortFunc(bids, func(a, b *bid) int {
		if a.Price != b.Price {
			return cmp.Compare(b.Price, a.Price)
		}
		return cmp.Or(cmp.Compare(b.DateTime, a.DateTime), cmp.Compare(b.Bidder, a.Bidder), cmp.Compare(b.Auction, a.Auction),
			cmp.Compare(b.Channel, a.Channel), cmp.Compare(b.URL, a.URL), cmp.Compare(b.Extra, a.Extra))
	})
	return bids
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func passThrough(t tables, a *Answer) {
	for _, b := range t.bids {
		a.add("", encode(b))
	}
}

func localSellers(t tables, a *Answer) {
	for _, item := range t.auctions {
		if p := t.persons[item.Seller]; p != nil && item.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
			a.add(decimal(p.ID), fmt.Appendf(nil, `{"name":%q,"city":%q,"state":%q,"auction":%d}`, p.Name, p.City, p.State, item.ID))
		}
	}
}

func meanPrices(t tables, a *Answer) {
	winning := map[*auction]int64{}
	for _, b := range t.bids {
		if item := t.auctions[b.Auction]; item != nil && item.DateTime <= b.DateTime && b.DateTime <= item.Expires {
			winning[item] = max(winning[item], b.Price)
		}
	}
	counts, sums := map[int64]int64{}, map[int64]int64{}
	for item, price := range winning {
		counts[item.Category]++
		sums[item.Category] += price
	}
	for category, count := range counts {
		a.add(decimal(category), fmt.Appendf(nil, `{"auctions":%d,"sum":%d,"average":%d}`, count, sums[category], sums[category]/count))
	}
}

func hotAuctions(t tables, a *Answer) {
	counts := map[int64]map[int64]int{} // by the window's end, then by auction
	for _, b := range t.bids {
		for end := b.DateTime/hop*hop + hop; end <= b.DateTime+span; end += hop {
			if counts[end] == nil {
				counts[end] = map[int64]int{}
			}
			counts[end][b.Auction]++
		}
	}
	for end, window := range counts {
		most := slices.Max(slices.Collect(maps.Values(window)))
		maps.DeleteFunc(window, func(_ int64, count int) bool { return count < most })
		a.add(decimal(end), fmt.Appendf(nil, `{"bids":%d,"auctions":%s}`, most, encode(slices.Sorted(maps.Keys(window)))))
	}
}

func highestBids(t tables, a *Answer) {
	for from, bids := range groupBy(t.bids, func(b *bid) int64 { return b.DateTime / span * span }) {
		highest := ranked(bids)[0].Price
		a.add(decimal(from), encode(slices.DeleteFunc(bids, func(b *bid) bool { return b.Price < highest })))
	}
}

func newSellers(t tables, a *Answer) {
	sellers := map[*person]bool{}
	for _, item := range t.auctions {
		if p := t.persons[item.Seller]; p != nil && p.DateTime/span == item.DateTime/span {
			sellers[p] = true
		}
	}
	for p := range sellers {
		a.add(decimal(p.ID), fmt.Appendf(nil, `{"name":%q,"start":%d}`, p.Name, p.DateTime/span*span))
	}
}

func sessions(t tables, a *Answer) {
	for bidder, bids := range groupBy(t.bids, func(b *bid) int64 { return b.Bidder }) {
		first := 0
		for i, b := range bids {
			if end := b.DateTime + span; i == len(bids)-1 || bids[i+1].DateTime >= end {
				a.add(fmt.Sprintf(`{"bidder":%d,"start":%d,"end":%d}`, bidder, bids[first].DateTime, end), encode(i+1-first))
				first = i + 1
			}
		}
	}
}

func enriched(t tables, a *Answer) {
	for _, b := range t.bids {
		a.add("", fmt.Appendf(nil, `{"auction":%d,"bidder":%d,"price":%d,"dateTime":%d,"value":%q}`,
			b.Auction, b.Bidder, b.Price, b.DateTime, sideValue(b.Auction%SideRows)))
	}
}

func statistics(t tables, a *Answer) {
	const day = 24 * 60 * 60 * 1000
	for group, bids := range groupBy(t.bids, func(b *bid) [2]int64 { return [2]int64{b.Auction, b.DateTime / day} }) {
		var low, middle, high, sum int64
		for _, b := range ranked(bids) {
			sum += b.Price
			switch {
			case b.Price < 10_000:
				low++
			case b.Price < 1_000_000:
				middle++
			default:
				high++
			}
		}
		a.add(fmt.Sprintf(`{"auction":%d,"day":%q}`, group[0], time.UnixMilli(group[1]*day).UTC().Format(time.DateOnly)),
			fmt.Appendf(nil, `{"bids":%d,"low":%d,"middle":%d,"high":%d,"min":%d,"max":%d,"sum":%d,"average":%d}`,
				len(bids), low, middle, high, bids[len(bids)-1].Price, bids[0].Price, sum, sum/int64(len(bids))))
	}
	a.updates = len(t.bids)
}

// lastBids accepts any of the bids in a key's last millisecond, as the query's SQL does.
func lastBids(t tables, a *Answer) {
	for group, bids := range groupBy(t.bids, func(b *bid) [2]int64 { return [2]int64{b.Bidder, b.Auction} }) {
		var last [][]byte
		for _, b := range bids {
			if b.DateTime == bids[len(bids)-1].DateTime {
				last = append(last, encode(b))
			}
		}
		a.add(fmt.Sprintf(`{"bidder":%d,"auction":%d}`, group[0], group[1]), last...)
	}
}

func topBids(t tables, a *Answer) {
	for id, bids := range groupBy(t.bids, func(b *bid) int64 { return b.Auction }) {
		a.add(decimal(id), encode(ranked(bids)[:min(len(bids), 10)]))
	}
}

func bidsWithAuctions(t tables, a *Answer) {
	for _, b := range t.bids {
		if item := t.auctions[b.Auction]; item != nil && item.Category == 10 {
			a.add(decimal(item.ID), fmt.Appendf(nil, `{"bid":%s,"auction":%s}`, encode(b), encode(item)))
		}
	}
}
