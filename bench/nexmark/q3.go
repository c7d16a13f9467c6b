package main

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type seller struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	City  string `json:"city"`
	State string `json:"state"`
}

type offer struct {
	Auction int64 `json:"auction"`
	Seller  int64 `json:"seller"`
}

type localOffer struct {
	Name    string `json:"name"`
	City    string `json:"city"`
	State   string `json:"state"`
	Auction int64  `json:"auction"`
}

// q3 finds who sells in category 10 and lives in Oregon, Idaho or California. It joins two streams.
func q3(job *processor.Job, in *events) {
	sellers := pick(in, isLocal, func(e Event) seller { return seller{e.Person.ID, e.Person.Name, e.Person.City, e.Person.State} })
	offers := pick(in, func(e Event) bool { return e.Auction != nil && e.Auction.Category == 10 },
		func(e Event) offer { return offer{e.Auction.ID, e.Auction.Seller} })

	stage := job.Stage("by-seller")
	pairs, _ := processor.JoinStreams(
		processor.RekeyInto(stage, sellers, "sellers", codec.Int64, codec.JSON[seller](), func(r processor.Record[string, seller]) int64 { return r.Value.ID }),
		processor.RekeyInto(stage, offers, "offers", codec.Int64, codec.JSON[offer](), func(r processor.Record[string, offer]) int64 { return r.Value.Seller }),
		"pairs", processor.Match[seller, offer]{Within: 365 * 24 * time.Hour, Left: codec.JSON[seller](), Right: codec.JSON[offer]()})

	processor.Map(pairs, func(_ context.Context, _ *processor.Tx, r processor.Record[int64, processor.Pair[seller, offer]]) (localOffer, error) {
		who := r.Value.Left
		return localOffer{who.Name, who.City, who.State, r.Value.Right.Auction}, nil
	}).To(results[int64, localOffer]())
}

func isLocal(e Event) bool {
	return e.Person != nil && (e.Person.State == "OR" || e.Person.State == "ID" || e.Person.State == "CA")
}
