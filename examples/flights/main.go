// Flights sums up each day's delays by the state that the flights left from.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Flight is the input. It has no key.
type Flight struct {
	Date   string `json:"date"`
	Delay  int    `json:"delay"`
	Origin string `json:"origin"`
}

// Airport is the global table's value. Its key is the IATA code.
type Airport struct {
	State string `json:"state"`
}

// Departure is a flight, placed in its state.
type Departure struct {
	State string `json:"state"`
	Delay int    `json:"delay"`
}

// Day is the output. Its key is the state.
type Day struct {
	State        string `json:"state,omitempty"`
	Day          string `json:"day,omitempty"`
	Flights      int    `json:"flights"`
	Delayed      int    `json:"delayed"`
	DelayMinutes int    `json:"delay_minutes"`
}

var (
	flightsTopic  = flag.String("flights", "flights", "the `topic` of flights")
	airportsTopic = flag.String("airports", "airports", "the `topic` of airports, keyed by IATA code")
	outputTopic   = flag.String("output", "daily-delays", "the `topic` for each state's days")
	final         = flag.Bool("final", false, "the input is complete: close every window at its end")
	foldFirst     = flag.Bool("fold-first", false, "send each task's sums to a state's task, and not every flight; choose before the first run")
)

func sumUp[K any]() processor.Fold[K, Departure, Day] {
	return processor.Fold[K, Departure, Day]{
		Codec: codec.JSON[Day](),
		Add: func(day Day, r processor.Record[K, Departure]) Day {
			day.Flights++
			day.DelayMinutes += r.Value.Delay
			if r.Value.Delay >= 15 {
				day.Delayed++
			}
			return day
		},
		Merge: func(a, b Day) Day {
			return Day{Flights: a.Flights + b.Flights, Delayed: a.Delayed + b.Delayed, DelayMinutes: a.DelayMinutes + b.DelayMinutes}
		},
	}
}

func flights() *processor.Job {
	job := processor.NewJob("flights")
	airports := processor.Global(job, processor.NewTopic(*airportsTopic, codec.String, codec.JSON[Airport]()))

	flights := processor.From(job, processor.NewTopic(*flightsTopic, codec.Bytes, codec.JSON[Flight]())).
		EventTime(func(r processor.Record[[]byte, Flight]) (time.Time, error) {
			return time.Parse("2006/01/02 15:04", r.Value.Date)
		}).
		Disorder(time.Hour)

	departures := processor.Map(flights, func(_ context.Context, tx *processor.Tx, r processor.Record[[]byte, Flight]) (Departure, error) {
		airport, known := airports.Get(tx, r.Value.Origin)
		if !known {
			return Departure{}, fmt.Errorf("unknown airport %q", r.Value.Origin)
		}
		return Departure{State: airport.State, Delay: r.Value.Delay}, nil
	})
	var days *processor.Stream[string, processor.Window[Day]]
	stateOf := func(r processor.Record[[]byte, Departure]) string { return r.Value.State }
	if *foldFirst {
		days, _ = processor.AggregateBy(departures, "state-days", codec.String, stateOf, processor.Tumbling(24*time.Hour), sumUp[[]byte]())
	} else {
		byState := processor.Rekey(departures, "by-state", codec.String, codec.JSON[Departure](), stateOf)
		days, _ = processor.Aggregate(byState, "days", processor.Tumbling(24*time.Hour), sumUp[string]())
	}
	processor.Map(days, func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Window[Day]]) (Day, error) {
		day := r.Value.Value
		day.State, day.Day = r.Key, r.Value.Start.Format(time.DateOnly)
		return day, nil
	}).To(processor.NewTopic(*outputTopic, codec.String, codec.JSON[Day]()))

	if *final {
		job.Final()
	}
	return job
}

func main() { processor.Main(flights) }
