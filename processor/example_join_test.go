package processor_test

import (
	"context"
	"errors"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// Each purchase meets the country that its customer had at the time.
func ExampleJoin() {
	job := processor.NewJob("countries")
	country := processor.AsLookup(processor.From(job, countries), "country").History(24 * time.Hour)
	show(processor.Join(processor.From(job, purchases), country, processor.Left))

	run(job, func(d *processortest.Driver) {
		processortest.SendMessage(d, countries, processor.Message[string, string]{Key: "ann", Value: "DE", Timestamp: nine})
		processortest.SendMessage(d, countries, processor.Message[string, string]{Key: "ann", Value: "FR", Timestamp: nine.Add(time.Hour)})
		buy(d, "ann", 250, time.Minute)
		buy(d, "bob", 9000, time.Minute)
	})
	// Output:
	// ann {250 DE true true}
	// bob {9000  true false}
}

// A purchase from before the first version of its key finds nothing.
func ExampleAsLookup() {
	job := processor.NewJob("countries")
	country := processor.AsLookup(processor.From(job, countries), "country")
	show(processor.Join(processor.From(job, purchases), country, processor.Inner))

	run(job, func(d *processortest.Driver) {
		processortest.SendMessage(d, countries, processor.Message[string, string]{Key: "ann", Value: "DE", Timestamp: nine})
		buy(d, "ann", 100, -time.Minute)
		buy(d, "ann", 250, time.Minute)
	})
	// Output:
	// ann {250 DE true true}
}

// The newest value counts, however old the purchase is.
func ExampleAsLatest() {
	job := processor.NewJob("countries")
	country := processor.AsLatest(processor.From(job, countries), "country")
	show(processor.Join(processor.From(job, purchases), country, processor.Inner))

	run(job, func(d *processortest.Driver) {
		processortest.Send(d, countries, "ann", "DE")
		processortest.Send(d, countries, "ann", "FR")
		buy(d, "ann", 250, -24*time.Hour)
	})
	// Output:
	// ann {250 FR true true}
}

// Every task has all of a global table, so a handler can look up any key.
func ExampleGlobal() {
	job := processor.NewJob("taxes")
	rates := processor.NewTopic("rates", codec.String, codec.JSON[int64]())
	percent := processor.Global(job, rates)
	show(processor.Map(processor.From(job, purchases), func(_ context.Context, tx *processor.Tx, r purchase) (int64, error) {
		rate, known := percent.Get(tx, "standard")
		if !known {
			return 0, processor.Reject(errors.New("there is no standard rate"))
		}
		return r.Value * rate / 100, nil
	}))

	run(job, func(d *processortest.Driver) {
		processortest.Send(d, rates, "standard", 20)
		buy(d, "ann", 250, 0)
	})
	// Output:
	// ann 50
}

// A purchase that is not paid within an hour comes out alone.
func ExampleJoinStreams() {
	job := processor.NewJob("unpaid")
	payments := processor.NewTopic("payments", codec.String, codec.Int64)
	match := processor.Match[int64, int64]{Kind: processor.Left, After: time.Hour, Left: codec.Int64, Right: codec.Int64}
	pairs, _ := processor.JoinStreams(processor.From(job, purchases), processor.From(job, payments), "paid", match)
	show(pairs)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
		processortest.SendMessage(d, payments, processor.Message[string, int64]{Key: "ann", Value: 250, Timestamp: nine.Add(time.Minute)})
	})
	// Output:
	// ann {250 250 true true}
	// bob {9000 0 true false}
}
