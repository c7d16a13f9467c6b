package main

import (
	"cmp"
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// activity is what a person has done.
type activity struct {
	Person        int64
	Name          string
	Joined, Sells bool
}

func together(a, b activity) activity {
	return activity{Name: cmp.Or(a.Name, b.Name), Joined: a.Joined || b.Joined, Sells: a.Sells || b.Sells}
}

type newSeller struct {
	Name  string `json:"name"`
	Start int64  `json:"start"`
}

// q8 finds who joined and opened an auction within the same ten seconds. Two kinds of event meet in one window.
func q8(_ *processor.Job, in *events) {
	activities := pick(in, func(e Event) bool { return e.Person != nil || e.Auction != nil }, func(e Event) activity {
		if e.Person != nil {
			return activity{Person: e.Person.ID, Name: e.Person.Name, Joined: true}
		}
		return activity{Person: e.Auction.Seller, Sells: true}
	})
	byPerson := processor.Rekey(activities, "by-person", codec.Int64, codec.Tuple[activity](),
		func(r processor.Record[string, activity]) int64 { return r.Value.Person })
	windows, _ := processor.Aggregate(byPerson, "activity", processor.Tumbling(10*time.Second), processor.Fold[int64, activity, activity]{
		Codec: codec.Tuple[activity](),
		Add:   func(a activity, r processor.Record[int64, activity]) activity { return together(a, r.Value) },
		Merge: together,
	})

	type window = processor.Record[int64, processor.Window[activity]]
	both := windows.Filter(func(r window) bool { return r.Value.Value.Joined && r.Value.Value.Sells })
	processor.Map(both, func(_ context.Context, _ *processor.Tx, r window) (newSeller, error) {
		return newSeller{r.Value.Value.Name, r.Value.Start.UnixMilli()}, nil
	}).To(results[int64, newSeller]())
}
