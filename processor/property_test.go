package processor_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// event is a record of the property tests. Its time, in milliseconds, may be before 1970.
type event struct {
	ID  int
	Key string
	At  int64
}

type (
	events = processor.Stream[string, event]
	record = processor.Record[string, event]
)

const (
	seeds    = 12
	disorder = 40
)

var (
	eventCodec = codec.JSON[event]()
	left       = processor.NewTopic("left", codec.String, eventCodec)
	right      = processor.NewTopic("right", codec.String, eventCodec)
	results    = processor.NewTopic("results", codec.String, codec.String)
)

func eventTime(r record) (time.Time, error) { return time.UnixMilli(r.Value.At), nil }

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// trial is one random case: its events in order of arrival, its partitioning, and its crashes.
type trial struct {
	*testing.T
	*rand.Rand
	seed       uint64
	partitions int
	job        *processor.Job
}

func forEachSeed(t *testing.T, test func(trial)) {
	for seed := uint64(1); seed <= seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 7))
			test(trial{t, random, seed, 1 + random.IntN(4), processor.NewJob("job")})
		})
	}
}

// events arrive in order of time, but for up to slack.
func (tr trial) events(n int, slack int64) []event {
	all, now := make([]event, n), int64(-500)
	for i := range all {
		now += tr.Int64N(3) * tr.Int64N(12)
		all[i] = event{i, []string{"a", "b", "ab", "", "c"}[tr.IntN(5)], now - tr.Int64N(slack+1)}
	}
	return all
}

// regrouped reads a topic whose records are scattered over its partitions, and re-keys them into one stage.
func (tr trial) regrouped(topic *processor.Topic[string, event]) *events {
	from := processor.From(tr.job.Stage("read-"+topic.Name()), topic).EventTime(eventTime).Disorder(ms(disorder))
	return processor.RekeyInto(tr.job.Stage("keyed"), from, topic.Name(), codec.String, eventCodec, func(r record) string { return r.Value.Key })
}

// run sends each event with send, part of them live and part as backlogs, and compares the results with want.
func (tr trial) run(all []event, want []string, send func(*processortest.Driver, event)) {
	d := processortest.New(tr.T, tr.job, processortest.Options{Partitions: tr.partitions, Seed: tr.seed})
	for _, e := range all {
		switch tr.IntN(30) {
		case 0:
			d.Pause()
		case 1:
			d.Resume()
		}
		send(d, e)
	}
	d.End()
	got := processortest.Values(d, results)
	slices.Sort(got)
	slices.Sort(want)
	if diff := gocmp.Diff(want, got); diff != "" || len(want) == 0 {
		tr.Errorf("the stream differs from the batch (-want +got):\n%s", diff)
	}
	if dead := d.DeadLetters(); len(dead) > 0 {
		tr.Errorf("dead letters: %q", dead)
	}
}

// scatter sends the events for which side is true to left and the others to right, each to any partition.
func (tr trial) scatter(side func(event) bool) func(*processortest.Driver, event) {
	return func(d *processortest.Driver, e event) {
		topic := right
		if side(e) {
			topic = left
		}
		processortest.SendMessage(d, topic, processor.Message[string, event]{NullKey: true, Value: e, Partition: new(tr.Int32N(int32(tr.partitions)))})
	}
}

func always(event) bool { return true }

func printTo[V any](s *processor.Stream[string, V], text func(processor.Record[string, V]) string) {
	processor.Map(s, func(_ context.Context, _ *processor.Tx, r processor.Record[string, V]) (string, error) {
		return text(r), nil
	}).To(results)
}

// ids collects the ids of a window's events, in order.
var ids = processor.Fold[string, event, []int]{
	Codec: codec.JSON[[]int](),
	Add:   func(a []int, r record) []int { return slices.Sorted(slices.Values(append(a, r.Value.ID))) },
	Merge: func(a, b []int) []int { return slices.Sorted(slices.Values(append(a, b...))) },
}

func printWindows(s *processor.Stream[string, processor.Window[[]int]]) {
	printTo(s, func(r processor.Record[string, processor.Window[[]int]]) string {
		return fmt.Sprint(r.Key, r.Value.Start.UnixMilli(), r.Value.End.UnixMilli(), r.Value.Value)
	})
}

type keyedWindow struct {
	key   string
	start int64
}

func batchWindows(all []event, size, hop int64) map[keyedWindow][]int {
	windows := map[keyedWindow][]int{}
	for _, e := range all {
		for start := -1000 * hop; start <= e.At; start += hop {
			if e.At < start+size {
				windows[keyedWindow{e.Key, start}] = append(windows[keyedWindow{e.Key, start}], e.ID)
			}
		}
	}
	return windows
}

func TestTumblingAndHoppingWindowsEqualTheBatch(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		// Grace lets records come later still.
		size, grace := 20+tr.Int64N(80), tr.Int64N(2)*30
		hop, all := []int64{size, size / 3, 7}[tr.seed%3], tr.events(150, disorder+grace)
		closed, _ := processor.Aggregate(tr.regrouped(left), "w", processor.Hopping(ms(size), ms(hop)).Grace(ms(grace)), ids)
		printWindows(closed)
		var want []string
		for w, members := range batchWindows(all, size, hop) {
			want = append(want, fmt.Sprint(w.key, w.start, w.start+size, members))
		}
		tr.run(all, want, tr.scatter(always))
	})
}

func TestEveryUpdateCountsUpToTheBatch(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		all := tr.events(100, disorder)
		updates, _ := processor.Aggregate(tr.regrouped(left), "w", processor.Hopping(ms(60), ms(30)).EveryUpdate(), ids)
		printTo(updates, func(r processor.Record[string, processor.Window[[]int]]) string {
			return fmt.Sprint(r.Key, r.Value.Start.UnixMilli(), len(r.Value.Value))
		})
		var want []string
		for w, members := range batchWindows(all, 60, 30) {
			for n := range members {
				want = append(want, fmt.Sprint(w.key, w.start, n+1))
			}
		}
		tr.run(all, want, tr.scatter(always))
	})
}

func TestSessionsEqualTheBatch(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		gap, all := 1+tr.Int64N(40), tr.events(150, disorder)
		closed, _ := processor.Aggregate(tr.regrouped(left), "w", processor.Sessions(ms(gap)), ids)
		printWindows(closed)
		sorted := slices.SortedFunc(slices.Values(all), func(a, b event) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.At, b.At)) })
		var want []string
		var members []int
		for i, first := 0, 0; i < len(sorted); i++ {
			e := sorted[i]
			if members = append(members, e.ID); i+1 == len(sorted) || sorted[i+1].Key != e.Key || sorted[i+1].At >= e.At+gap {
				want = append(want, fmt.Sprint(e.Key, sorted[first].At, e.At+gap, slices.Sorted(slices.Values(members))))
				members, first = nil, i+1
			}
		}
		tr.run(all, want, tr.scatter(always))
	})
}

func TestWindowsOfWindowsLoseNothingAcrossAnotherRekey(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		type small = processor.Record[string, processor.Window[[]int]]
		all := tr.events(150, disorder)
		closed, _ := processor.Aggregate(tr.regrouped(left), "small", processor.Tumbling(ms(20)).Grace(ms(75)), ids)
		if tr.seed%2 == 0 {
			closed = processor.Rekey(closed, "again", codec.String, codec.JSON[processor.Window[[]int]](), func(r small) string { return r.Key })
		}
		large, _ := processor.Aggregate(closed, "large", processor.Tumbling(ms(60)), processor.Fold[string, processor.Window[[]int], []int]{
			Codec: ids.Codec, Add: func(a []int, r small) []int { return ids.Merge(a, r.Value.Value) },
		})
		printWindows(large)
		var want []string
		for w, members := range batchWindows(all, 60, 60) {
			want = append(want, fmt.Sprint(w.key, w.start, w.start+60, members))
		}
		tr.run(all, want, tr.scatter(always))
	})
}

func even(e event) bool { return e.ID%2 == 0 }

func printPairs(s *processor.Stream[string, processor.Pair[event, event]]) {
	printTo(s, func(r processor.Record[string, processor.Pair[event, event]]) string {
		return fmt.Sprint(r.Key, r.Value)
	})
}

func pair(l, r *event) string {
	var p processor.Pair[event, event]
	if p.HasLeft = l != nil; p.HasLeft {
		p.Left = *l
	}
	if p.HasRight = r != nil; p.HasRight {
		p.Right = *r
	}
	return fmt.Sprint(cmp.Or(l, r).Key, p)
}

func TestStreamJoinsEqualTheBatch(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		kind, within, all := processor.JoinKind(tr.seed%3), 5+tr.Int64N(30), tr.events(150, disorder)
		pairs, _ := processor.JoinStreams(tr.regrouped(left), tr.regrouped(right), "j",
			processor.Match[event, event]{Kind: kind, Within: ms(within), Left: eventCodec, Right: eventCodec})
		printPairs(pairs)
		var want []string
		for _, e := range all {
			alone := true
			for _, other := range all {
				if even(e) != even(other) && e.Key == other.Key && max(e.At-other.At, other.At-e.At) <= within {
					if alone = false; even(e) {
						want = append(want, pair(&e, &other))
					}
				}
			}
			if alone && even(e) && kind != processor.Inner {
				want = append(want, pair(&e, nil))
			} else if alone && !even(e) && kind == processor.Outer {
				want = append(want, pair(nil, &e))
			}
		}
		tr.run(all, want, tr.scatter(even))
	})
}

// The table's updates arrive in order and on time. The stream is out of order and re-keyed, so the table runs ahead of it.
func TestTableJoinsSeeTheValueAsOfEachRecord(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		kind, all := processor.JoinKind(tr.seed%2), tr.events(200, 0)
		deletes := func(e event) bool { return e.ID%5 == 0 }
		for i := range all {
			if all[i].At += 1000; even(all[i]) {
				all[i].At -= 1 + tr.Int64N(disorder)
			}
		}
		stream := tr.regrouped(left)
		printPairs(processor.Join(stream, processor.AsLookup(processor.From(stream.Stage(), right), "table"), kind))
		var want []string
		for _, e := range all {
			var value *event
			for _, update := range all {
				if !even(update) && update.Key == e.Key && update.At <= e.At {
					if value = &update; deletes(update) {
						value = nil
					}
				}
			}
			if even(e) && (value != nil || kind == processor.Left) {
				want = append(want, pair(&e, value))
			}
		}
		tr.run(all, want, func(d *processortest.Driver, e event) {
			if even(e) {
				tr.scatter(always)(d, e)
			} else {
				processortest.SendMessage(d, right, processor.Message[string, event]{Key: e.Key, Value: e, Tombstone: deletes(e), Timestamp: time.UnixMilli(e.At)})
			}
		})
	})
}

func TestDistinctEqualsTheBatch(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		within, all := 1+tr.Int64N(60), tr.events(200, disorder)
		from := processor.From(tr.job, left).EventTime(eventTime).Disorder(ms(disorder))
		printTo(processor.Distinct(from, "seen", ms(within), nil), func(r record) string { return fmt.Sprint(r.Value) })
		var want []string
		passed := map[string]int64{}
		for _, e := range all {
			if at, seen := passed[e.Key]; !seen || e.At >= at+within {
				passed[e.Key], want = e.At, append(want, fmt.Sprint(e))
			}
		}
		tr.run(all, want, func(d *processortest.Driver, e event) { processortest.Send(d, left, e.Key, e) })
	})
}

func TestEachTimerFiresOnceAtItsLastSetting(t *testing.T) {
	forEachSeed(t, func(tr trial) {
		all := tr.events(200, 0)
		timer := processor.NewTimer(tr.job, "timer", codec.String, processor.EventClock, func(_ context.Context, tx *processor.Tx, key string, at time.Time) error {
			results.Emit(tx, key, fmt.Sprint(key, at.UnixMilli()))
			return nil
		})
		due := func(e event) int64 { return e.At + 1 + int64(e.ID%50) }
		processor.From(tr.job, left).EventTime(eventTime).Handle(func(_ context.Context, tx *processor.Tx, r record) error {
			if timer.Set(tx, r.Key, time.UnixMilli(due(r.Value))); r.Value.ID%7 == 0 {
				timer.Cancel(tx, r.Key)
			}
			return nil
		})
		var want []string
		for i, e := range all {
			next := slices.IndexFunc(all[i+1:], func(later event) bool { return later.Key == e.Key })
			if e.ID%7 != 0 && (next < 0 || all[i+1+next].At >= due(e)) {
				want = append(want, fmt.Sprint(e.Key, due(e)))
			}
		}
		tr.run(all, want, func(d *processortest.Driver, e event) { processortest.Send(d, left, e.Key, e) })
	})
}
