package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

// The shape of the generated flights.
const airports, states, days = 3_000, 50, 90

var firstDay = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

func airportCode(n int) string {
	return string([]byte{'A' + byte(n/676), 'A' + byte(n/26%26), 'A' + byte(n%26)})
}

func stateOf(airport int) string { return airportCode(airport % states)[1:] }

// A flight's minute counts from firstDay.
type flight struct{ minute, delay, origin, destination int }

// generateFlights yields flights in date order, the same ones each time.
func generateFlights(count int) iter.Seq[flight] {
	return func(yield func(flight) bool) {
		random := rand.New(rand.NewPCG(1, 0))
		for n := range count {
			if !yield(flight{int(int64(n) * days * 24 * 60 / int64(count)), random.IntN(90) - 30, random.IntN(airports), random.IntN(airports)}) {
				return
			}
		}
	}
}

func flightRecords(flights iter.Seq[flight]) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		for f := range flights {
			date := firstDay.Add(time.Duration(f.minute) * time.Minute).Format("2006/01/02 15:04")
			value := fmt.Appendf(nil, `{"date":"%s","delay":%d,"distance":%d,"origin":"%s","destination":"%s"}`,
				date, f.delay, 100+(f.origin+f.destination)%2500, airportCode(f.origin), airportCode(f.destination))
			if !yield(&kgo.Record{Value: value}) {
				return
			}
		}
	}
}

func airportRecords(yield func(*kgo.Record) bool) {
	for n := range airports {
		code := airportCode(n)
		if !yield(kgo.KeyStringRecord(code, fmt.Sprintf(`{"iata":"%s","name":"Field %d","city":"Town %d","state":"%s"}`, code, n, n, stateOf(n)))) {
			return
		}
	}
}

// closingFlights has one flight for each state, late enough to close its windows in Kafka Streams.
func closingFlights(yield func(flight) bool) {
	for n := range states {
		if !yield(flight{minute: 10 * days * 24 * 60, origin: n}) {
			return
		}
	}
}

type stateDay struct {
	State string `json:"state"`
	Day   string `json:"day"`
}

type dayTotals struct {
	Flights      int `json:"flights"`
	Delayed      int `json:"delayed"`
	DelayMinutes int `json:"delay_minutes"`
}

// A dayChecker compares a flights job's outputs with sums made in one batch.
type dayChecker struct {
	mu      sync.Mutex
	missing map[stateDay]dayTotals
	fault   error // the first
}

func newDayChecker(flights iter.Seq[flight]) *dayChecker {
	var sums [states][days]dayTotals
	for f := range flights {
		sum := &sums[f.origin%states][f.minute/(24*60)]
		sum.Flights++
		if sum.DelayMinutes += f.delay; f.delay >= 15 {
			sum.Delayed++
		}
	}
	c := &dayChecker{missing: map[stateDay]dayTotals{}}
	for state := range sums {
		for day, sum := range sums[state] {
			if sum.Flights > 0 {
				c.missing[stateDay{stateOf(state), firstDay.AddDate(0, 0, day).Format(time.DateOnly)}] = sum
			}
		}
	}
	return c
}

func (c *dayChecker) observe(r *kgo.Record) {
	var got struct {
		stateDay
		dayTotals
	}
	err := json.Unmarshal(r.Value, &got)
	c.mu.Lock()
	defer c.mu.Unlock()
	want, expected := c.missing[got.stateDay]
	delete(c.missing, got.stateDay)
	switch {
	case c.fault != nil:
	case err != nil || !expected:
		c.fault = fmt.Errorf("%.200q is repeated or unexpected", r.Value)
	case got.dayTotals != want || string(r.Key) != got.State:
		c.fault = fmt.Errorf("%.200q under key %.50q is wrong: want %+v", r.Value, r.Key, want)
	}
}

// verdict returns the number of outputs still to come, and the first fault.
func (c *dayChecker) verdict() (missing int, fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.missing), c.fault
}

func flightsBacklog(ctx context.Context, t *trial) error { return t.flights(ctx, false) }

func foldedFlights(ctx context.Context, t *trial) error { return t.flights(ctx, true) }

func (t *trial) flights(ctx context.Context, foldFirst bool) error {
	count := t.count(4_000_000)
	flightsTopic, airportsTopic := fmt.Sprint("bench-flights-", count), fmt.Sprint("bench-airports-", airports)
	err := errors.Join(
		t.preload(ctx, flightsTopic, partitions, count, flightRecords(generateFlights(count)), kgo.RecordPartitioner(kgo.RoundRobinPartitioner())),
		t.preload(ctx, airportsTopic, 1, airports, airportRecords))
	if err != nil {
		return err
	}
	checker := newDayChecker(generateFlights(count))
	d := deployment{input: flightsTopic, inputFlag: "--flights", flags: []string{"--airports", airportsTopic, "--final"}}
	if foldFirst {
		d.flags = append(d.flags, "--fold-first")
	}
	return t.deploy(ctx, d, func(ctx context.Context, f *fleet) error {
		closeWindows := func() error { return nil }
		if t.side == report.Streams {
			closing := f.name + "-closing"
			f.settings = append([]string{"airports=" + airportsTopic, "closing=" + closing}, streamsThroughput...)
			closeWindows = sync.OnceValue(func() error { return t.produce(ctx, closing, flightRecords(closingFlights), kgo.ProducerLinger(0)) })
			if err := t.createTopic(ctx, closing, 1); err != nil {
				return err
			}
		}
		return f.timeFlights(ctx, count, foldFirst, checker, closeWindows)
	})
}

// timeFlights checks the outputs as they come, since they are few and the last of them ends the run.
func (f *fleet) timeFlights(ctx context.Context, count int, foldFirst bool, checker *dayChecker, closeWindows func() error) error {
	reader, err := oracle.Follow(f.output, checker.observe, f.seeds())
	if err != nil {
		return err
	}
	defer reader.Close()
	measured, err := f.timeBacklog(ctx, backlog{records: count, progress: func() (int, error) {
		if missing, fault := checker.verdict(); missing == 0 || fault != nil {
			return count, fault
		}
		input, all, err := f.committed(ctx)
		if input == count {
			err = closeWindows()
		}
		if foldFirst {
			return min(input, count-1), err
		}
		return min(all/2, count-1), err // a flight counts half in each stage
	}})
	if err != nil {
		return err
	}
	f.record("", measured)
	if err := f.workers[0].stop(ctx, f.patience); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	err = reader.CatchUp(ctx)
	_, fault := checker.verdict()
	return errors.Join(err, fault)
}
