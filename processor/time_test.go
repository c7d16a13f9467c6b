package processor_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// windowed starts a job that prints its windows and, if routeLate, its late events.
func windowed(t *testing.T, windows processor.Windows, routeLate bool) (*processortest.Driver, func(id int, at int64)) {
	job := processor.NewJob("job")
	closed, late := processor.Aggregate(processor.From(job, left).EventTime(eventTime), "w", windows, ids)
	if printWindows(closed); routeLate {
		printTo(late, func(r record) string { return fmt.Sprint("late ", r.Value.ID) })
	}
	d := processortest.New(t, job, processortest.Options{Partitions: 1, DeadLetterErrors: true})
	return d, func(id int, at int64) { processortest.Send(d, left, "k", event{ID: id, At: at}) }
}

func TestWindowEdgesAreExactAndAClosedWindowStaysClosed(t *testing.T) {
	d, send := windowed(t, processor.Tumbling(ms(100)).Grace(ms(10)), true)
	send(1, 99)
	send(2, 100)
	send(3, 109)
	send(4, 0)
	expect(t, d)
	send(5, 110)
	expect(t, d, "k0 100 [1 4]")
	d.Crash()
	send(6, 99)
	expect(t, d, "late 6")
	d.End()
	send(7, 5000)
	expect(t, d, "k100 200 [2 3 5]", "late 7")
}

func TestSessionEdgesAreExact(t *testing.T) {
	d, send := windowed(t, processor.Sessions(ms(10)).Grace(ms(20)), true)
	send(1, 0)
	send(2, 10) // A whole gap has passed.
	send(3, 29)
	send(4, 9) // Just in time, and it joins the first two.
	expect(t, d)
	send(5, 40)
	expect(t, d, "k0 20 [1 2 4]")
	send(6, 19)
	expect(t, d, "late 6")
}

func TestALateRecordThatNothingRoutesIsDeadLettered(t *testing.T) {
	d, send := windowed(t, processor.Tumbling(ms(100)), false)
	send(1, 500)
	send(2, 5)
	if dead := d.DeadLetters(); len(dead) != 1 || !strings.Contains(dead[0].Error, "too late for w") {
		t.Errorf("dead letters: %q", dead)
	}
}

func TestOneFarFutureTimeMakesNothingLate(t *testing.T) {
	d, send := windowed(t, processor.Tumbling(time.Minute), true)
	now := d.Now().UnixMilli()
	send(1, now)
	send(2, now*1000)
	send(3, now+1)
	d.End()
	expect(t, d, fmt.Sprint("k", now, now+60_000, []int{1, 3}))
	if dead := d.DeadLetters(); len(dead) != 1 || !strings.Contains(dead[0].Error, "ahead of the clock") {
		t.Errorf("dead letters: %q", dead)
	}
}

func TestALateRecordOfAJoinIsRouted(t *testing.T) {
	job := processor.NewJob("job")
	_, late := processor.JoinStreams(processor.From(job, left).EventTime(eventTime), processor.From(job, right).EventTime(eventTime), "j",
		processor.Match[event, event]{Within: ms(5), Grace: ms(10), Left: eventCodec, Right: eventCodec})
	printPairs(late)
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	processortest.Send(d, left, "k", event{At: 100})
	processortest.Send(d, right, "k", event{At: 100})
	processortest.Send(d, right, "k", event{At: 90})
	processortest.Send(d, right, "k", event{Key: "k", At: 89})
	expect(t, d, pair(nil, &event{Key: "k", At: 89}))
}

func TestABacklogOfTwoInputsIsMergedByTime(t *testing.T) {
	job := processor.NewJob("job")
	printTo(processor.Merge(processor.From(job, left).EventTime(eventTime), processor.From(job, right).EventTime(eventTime)),
		func(r record) string { return fmt.Sprint(r.Value.At) })
	d := processortest.New(t, job, processortest.Options{Partitions: 1, Seed: 3})
	d.Pause()
	for _, at := range []int64{1, 4, 5} {
		processortest.Send(d, left, "k", event{At: at})
		processortest.Send(d, right, "k", event{At: at + 1})
	}
	d.Resume()
	expect(t, d, "1", "2", "4", "5", "5", "6")
}

func TestAFloodOfTimersFiresInOrderOverManyCommits(t *testing.T) {
	const timers = 10_000
	f := newFixture(t)
	timer := processor.NewTimer(f.job, "timer", codec.Int64, processor.WallClock, func(_ context.Context, tx *processor.Tx, key int64, _ time.Time) error {
		results.Emit(tx, "", fmt.Sprint(key))
		return nil
	})
	f.start(processortest.Options{}, func(tx *processor.Tx, _ text) error {
		for i := range int64(timers) {
			key := i * 7919 % timers
			timer.Set(tx, key, tx.Now().Add(ms(1+key)))
		}
		return nil
	})
	f.send("", "")
	f.Pause()
	f.Advance(time.Hour)
	f.Crash()
	f.Resume()
	var want []string
	for i := range timers {
		want = append(want, fmt.Sprint(i))
	}
	expect(t, f.Driver, want...)
}

func TestTimersThatAreMovedAndCancelledFireOnceAtTheirLastTime(t *testing.T) {
	for seed := range uint64(8) {
		f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		timer := processor.NewTimer(f.job, "timer", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, key string, at time.Time) error {
			results.Emit(tx, "", fmt.Sprint(at.Unix(), key))
			return nil
		})
		f.start(processortest.Options{Seed: seed}, func(tx *processor.Tx, r text) error {
			at, err := time.Parse(time.RFC3339, r.Value)
			if err != nil {
				timer.Cancel(tx, r.Key)
			} else {
				timer.Set(tx, r.Key, at)
			}
			if got, set := timer.Get(tx, r.Key); set != (err == nil) || !got.Equal(at) {
				return fmt.Errorf("after %q the timer is at %s", r.Value, got)
			}
			return nil
		})
		due := map[string]time.Time{}
		for range 200 {
			if key := string(rune('a' + random.IntN(4))); random.IntN(6) == 0 {
				delete(due, key)
				f.send(key, "cancel")
			} else {
				due[key] = f.Now().Add(time.Duration(1+random.IntN(6)) * time.Second)
				f.send(key, due[key].Format(time.RFC3339))
			}
			f.Advance(time.Second)
			var want []string
			for _, key := range slices.Sorted(maps.Keys(due)) {
				if due[key].Equal(f.Now()) {
					want = append(want, fmt.Sprint(f.Now().Unix(), key))
					delete(due, key)
				}
			}
			expect(t, f.Driver, want...)
		}
	}
}

func TestAFailingTimerIsDeadLetteredOnceAndCleared(t *testing.T) {
	f := newFixture(t)
	timer := processor.NewTimer(f.job, "timer", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, key string, _ time.Time) error {
		f.table.Put(tx, key, "fired")
		return errors.New("broken")
	})
	f.start(processortest.Options{DeadLetterErrors: true}, func(tx *processor.Tx, r text) error {
		_, set := timer.Get(tx, r.Key)
		results.Emit(tx, "", fmt.Sprint(set))
		timer.Set(tx, r.Key, tx.Now().Add(time.Second))
		return nil
	})
	f.send("k", "")
	f.send("k", "")
	f.Advance(time.Minute)
	f.send("k", "")
	expect(t, f.Driver, "false", "true", "false")
	f.expectTable(map[string]string{})
	if dead := f.DeadLetters(); len(dead) != 1 || string(dead[0].Key) != "k" || dead[0].Error != "broken" {
		t.Errorf("dead letters: %q", dead)
	}
}

func TestARepeatingTimerCannotRunForEverAtTheEnd(t *testing.T) {
	f := newFixture(t)
	var timer *processor.Timer[string]
	timer = processor.NewTimer(f.job, "tick", codec.String, processor.EventClock, func(_ context.Context, tx *processor.Tx, key string, at time.Time) error {
		timer.Set(tx, key, at.Add(time.Minute))
		return nil
	})
	f.start(processortest.Options{}, func(tx *processor.Tx, r text) error {
		timer.Set(tx, r.Key, r.Timestamp.Add(time.Minute))
		return nil
	})
	f.send("k", "")
	f.End()
	expectError(t, f.Err(), "would never stop")
}

func TestAnEntryRenewedAsItsTTLEndsIsKept(t *testing.T) {
	for _, clock := range []processor.Clock{processor.EventClock, processor.WallClock} {
		t.Run(clock.String(), func(t *testing.T) {
			f := newFixture(t)
			f.table.TTL(clock, time.Minute)
			f.start(processortest.Options{Seed: 5}, func(tx *processor.Tx, r text) error {
				if r.Value != "" {
					f.table.Put(tx, r.Key, r.Value)
				} else {
					results.Emit(tx, "", fmt.Sprint(keysOf(f.table.All(tx))))
				}
				return nil
			})
			f.send("kept", "old")
			f.send("lost", "old")
			f.Advance(time.Minute - ms(1))
			f.send("kept", "new")
			f.send("", "")
			f.Advance(ms(1))
			f.send("", "")
			f.Crash()
			f.expectTable(map[string]string{"kept": "new"})
			f.Advance(time.Minute)
			f.send("", "")
			f.Crash() // A restore finds the tombstones.
			f.expectTable(map[string]string{})
			expect(t, f.Driver, "[kept lost]", "[kept]", "[]")
		})
	}
}

func TestAQuietPartitionHoldsTimeBackUnlessItMayIdle(t *testing.T) {
	for idle, want := range map[time.Duration][]string{0: nil, time.Minute: {"1"}} {
		job := processor.NewJob("job")
		from := processor.From(job, left).IdleAfter(idle)
		closed, _ := processor.Aggregate(processor.Rekey(from, "keyed", codec.String, eventCodec, func(r record) string { return r.Key }), "w", processor.Tumbling(time.Minute), ids)
		printTo(closed, func(r processor.Record[string, processor.Window[[]int]]) string {
			return fmt.Sprint(len(r.Value.Value))
		})
		d := processortest.New(t, job, processortest.Options{})
		processortest.Send(d, left, "k", event{})
		d.Advance(10 * time.Minute)
		if got := processortest.Values(d, results); !slices.Equal(got, want) {
			t.Errorf("idle after %s: got %q, want %q", idle, got, want)
		}
	}
}
