package nexmark

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The model, with the defaults of the suite that is published at github.com/nexmark/nexmark.
const (
	cycle, auctionsInCycle = 50, 3 // a cycle is one person, then its auctions, then bids

	firstID, firstCategory, categories = 1000, 10, 5

	activePersons, openAuctions = 1000, 100 // events refer to so many of the newest
	lead                        = 10        // and to so many that are still to come
	hotEvery                    = 100       // one person or auction in so many is hot, until the next

	hotAuctionShare, hotPersonShare, hotChannelShare = 0.5, 0.75, 0.5
	hotChannels, channels                            = 4, 10_000

	personBytes, auctionBytes, bidBytes = 200, 500, 100 // the means to which a field "extra" pads the model's fields

	// SideRows is the size of the table that query 13 looks up.
	SideRows = 10_000
)

// start is shortly before midnight, so that even a small input has two days.
var start = time.Date(2020, 1, 1, 23, 59, 30, 0, time.UTC)

var (
	states = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities = []string{"Tucson", "Fresno", "San Diego", "Nampa", "Salem", "Eugene", "Tacoma", "Spokane", "Casper", "Laramie"}
)

// An event has one of its fields. Times are in milliseconds since 1970.
type event struct {
	Person  *person  `json:"person,omitempty"`
	Auction *auction `json:"auction,omitempty"`
	Bid     *bid     `json:"bid,omitempty"`
}

type person struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	EmailAddress string `json:"emailAddress"`
	CreditCard   string `json:"creditCard"`
	City         string `json:"city"`
	State        string `json:"state"`
	DateTime     int64  `json:"dateTime"`
	Extra        string `json:"extra"`
}

type auction struct {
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

type bid struct {
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Bidder   int64  `json:"bidder"`
	Auction  int64  `json:"auction"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	Extra    string `json:"extra"`
}

// Input describes a stream of events, in the order of their times.
type Input struct {
	Events    int
	PerSecond int // of event time
	Seed      uint64
}

// Records yields the events as JSON without keys, for each partition in turn. A record's timestamp is its event's time.
// After them each partition gets an empty event, an hour later, which closes all windows.
func (in Input) Records(partitions int) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		record := func(n int, millis int64, e event) *kgo.Record {
			return &kgo.Record{Partition: int32(n % partitions), Timestamp: time.UnixMilli(millis), Value: encode(e)}
		}
		for n, e := range in.events {
			if !yield(record(n, in.timeOf(n), e)) {
				return
			}
		}
		for n := in.Events; n < in.Events+partitions; n++ {
			if !yield(record(n, in.timeOf(n)+time.Hour.Milliseconds(), event{})) {
				return
			}
		}
	}
}

// SideRecords yields the table that query 13 looks up. Keys are decimal numbers.
func SideRecords(yield func(*kgo.Record) bool) {
	for key := range int64(SideRows) {
		if !yield(kgo.KeyStringRecord(strconv.FormatInt(key, 10), sideValue(key))) {
			return
		}
	}
}

func sideValue(key int64) string { return "side-" + strconv.FormatInt(key, 10) }

func (in Input) timeOf(n int) int64 { return start.UnixMilli() + int64(n)*1000/int64(in.PerSecond) }

func (in Input) events(yield func(int, event) bool) {
	g := newGenerator(in)
	for n := 0; n < in.Events && yield(n, g.event(n)); n++ {
	}
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // all types here are plain
	}
	return text
}

// A generator must be asked for its events in order. It counts persons and auctions from 0.
type generator struct {
	Input
	random         *rand.Rand
	letters        string // every text is a piece of these
	channels, urls []string
}

func newGenerator(in Input) *generator {
	g := &generator{Input: in, random: rand.New(rand.NewPCG(in.Seed, 0))}
	letters := make([]byte, 1<<20)
	for i := range letters {
		letters[i] = 'a' + byte(g.random.IntN(26))
	}
	g.letters = string(letters)
	for n := range hotChannels + channels {
		g.channels = append(g.channels, fmt.Sprint("channel-", n))
		g.urls = append(g.urls, fmt.Sprintf("https://www.example.com/%s/%s/%s/item.htm?channel=%d", g.text(3, 5), g.text(3, 5), g.text(3, 5), n))
	}
	return g
}

func (g *generator) event(n int) event {
	cycles, place := int64(n/cycle), int64(n%cycle)
	newestAuction := cycles*auctionsInCycle + min(place, auctionsInCycle) - 1
	switch {
	case place == 0:
		return event{Person: g.person(cycles, g.timeOf(n))}
	case place <= auctionsInCycle:
		return event{Auction: g.auction(newestAuction, cycles, n)}
	}
	return event{Bid: g.bid(newestAuction, cycles, g.timeOf(n))}
}

func (g *generator) person(number, now int64) *person {
	digits := func() int { return g.random.IntN(10_000) }
	p := &person{
		ID: firstID + number, Name: g.text(4, 7) + " " + g.text(5, 8), EmailAddress: g.text(3, 7) + "@" + g.text(3, 5) + ".test",
		CreditCard: fmt.Sprintf("%04d %04d %04d %04d", digits(), digits(), digits(), digits()),
		City:       cities[g.random.IntN(len(cities))], State: states[g.random.IntN(len(states))], DateTime: now,
	}
	p.Extra = g.padding(personBytes - 8 - len(p.Name) - len(p.EmailAddress) - len(p.CreditCard) - len(p.City) - len(p.State))
	return p
}

func (g *generator) auction(number, newestPerson int64, n int) *auction {
	now := g.timeOf(n)
	meanLife := g.timeOf(n+openAuctions*cycle/auctionsInCycle) - now
	a := &auction{
		ID: firstID + number, ItemName: g.text(3, 20), Description: g.text(3, 100), InitialBid: g.price(),
		DateTime: now, Expires: now + 1 + g.random.Int64N(max(2*meanLife, 1)),
		Seller: g.choose(newestPerson, activePersons, hotPersonShare, 0), Category: firstCategory + g.random.Int64N(categories),
	}
	a.Reserve = a.InitialBid + g.price()
	a.Extra = g.padding(auctionBytes - 6*8 - len(a.ItemName) - len(a.Description))
	return a
}

func (g *generator) bid(newestAuction, newestPerson, now int64) *bid {
	channel := hotChannels + g.random.IntN(channels)
	if g.random.Float64() < hotChannelShare {
		channel = g.random.IntN(hotChannels)
	}
	return &bid{
		Price: g.price(), DateTime: now,
		Bidder:  g.choose(newestPerson, activePersons, hotPersonShare, 1), // the hot bidder is not the hot seller
		Auction: g.choose(newestAuction, openAuctions+1, hotAuctionShare, 0),
		Channel: g.channels[channel], URL: g.urls[channel], Extra: g.padding(bidBytes - 4*8),
	}
}

// choose returns the id of the hot person or auction, or else that of a recent or a coming one.
func (g *generator) choose(newest, recent int64, hotShare float64, hotPlace int64) int64 {
	if g.random.Float64() < hotShare {
		return firstID + newest/hotEvery*hotEvery + hotPlace
	}
	oldest := max(newest+1-recent, 0)
	return firstID + oldest + g.random.Int64N(newest+1+lead-oldest)
}

// price is in cents, from one dollar to a million. Each power of ten is as likely.
func (g *generator) price() int64 { return int64(math.Round(100 * math.Pow(10, 6*g.random.Float64()))) }

// padding is within a fifth of the given length.
func (g *generator) padding(mean int) string { return g.text(mean-mean/5, mean+mean/5+1) }

// text has at least least letters, and fewer than below.
func (g *generator) text(least, below int) string {
	length := least + g.random.IntN(below-least)
	from := g.random.IntN(len(g.letters) - length)
	return g.letters[from : from+length]
}
