// Sessions drops repeated clicks, regroups the rest by user, and sums up each visit.
package main

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Click is the input. Its key is the click's id, which a browser that retries sends twice.
type Click struct {
	User  string `json:"user"`
	Cents int64  `json:"cents"`
}

// Totals are what a visit adds up to.
type Totals struct {
	Clicks int   `json:"clicks"`
	Cents  int64 `json:"cents"`
}

// Visit is the output. Its key is the user.
type Visit struct {
	Totals
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

type click = processor.Record[string, Click]

const gap = 30 * time.Minute

var (
	clicks     = processor.NewTopic("clicks", codec.String, codec.JSON[Click]())
	lateClicks = processor.NewTopic("late-clicks", codec.String, codec.JSON[Click]())
	visits     = processor.NewTopic("visits", codec.String, codec.JSON[Visit]())
)

func sessions() *processor.Job {
	job := processor.NewJob("sessions")
	all := processor.From(job, clicks).Disorder(time.Minute).IdleAfter(time.Minute)
	fresh := processor.Distinct(all, "seen", time.Hour, nil)
	byUser := processor.Rekey(fresh, "by-user", codec.String, codec.JSON[Click](), func(r click) string { return r.Value.User })

	closed, late := processor.Aggregate(byUser, "visits", processor.Sessions(gap), processor.Fold[string, Click, Totals]{
		Codec: codec.JSON[Totals](),
		Add:   func(t Totals, r click) Totals { return Totals{t.Clicks + 1, t.Cents + r.Value.Cents} },
		Merge: func(a, b Totals) Totals { return Totals{a.Clicks + b.Clicks, a.Cents + b.Cents} },
	})
	late.To(lateClicks)
	processor.Map(closed, func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Window[Totals]]) (Visit, error) {
		return Visit{Totals: r.Value.Value, First: r.Value.Start, Last: r.Value.End.Add(-gap)}, nil
	}).To(visits)
	return job
}

func main() { processor.Main(sessions) }
