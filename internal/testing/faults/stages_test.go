package faults

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func ownKey(r textRecord) string { return r.Key }

// ownKeySlowly keeps a stage busy over many commits. It sleeps for one key in a hundred, since on a busy machine even the
// shortest sleep lasts a turn of the scheduler.
func ownKeySlowly(r textRecord) string {
	if strings.HasSuffix(r.Key, "00") {
		time.Sleep(50 * time.Millisecond)
	}
	return r.Key
}

// numbered makes records with the keys from 0 up, all with one value and one time.
func numbered(count int, value string, when time.Time) (records []*kgo.Record) {
	for i := range count {
		records = append(records, &kgo.Record{Key: []byte(strconv.Itoa(i)), Value: []byte(value), Timestamp: when})
	}
	return records
}

// pricing emits, for each record of the input, its key's value in the table or else "none".
func (s *scene) pricing(table string, rekeyed bool) *processor.Job {
	job, out := processor.NewJob("pricing"), textTopic(s.output)
	var rows *processor.Stream[string, string]
	if rekeyed {
		rows = processor.RekeyInto(job, processor.From(job.Stage("load"), textTopic(table)), "priced", codec.String, codec.String, ownKeySlowly)
	} else {
		rows = processor.From(job, textTopic(table))
	}
	prices := processor.AsLookup(rows, "prices")
	processor.Map(processor.From(job, textTopic(s.input)), func(_ context.Context, tx *processor.Tx, r textRecord) (string, error) {
		if price, found := prices.Get(tx, r.Key); found {
			return price, nil
		}
		return "none", nil
	}).To(out)
	return job
}

func (w *worker) runToEnd() {
	w.t.Helper()
	w.config.UntilEnd = true
	w.must(w.run().result())
}

func TestARecordWaitsForATableThatIsStillBeingRekeyed(t *testing.T) {
	t.Parallel()
	for _, untilEnd := range []bool{true, false} {
		t.Run(fmt.Sprint("until the end: ", untilEnd), func(t *testing.T) {
			s := newScene(t, 1)
			table, now := s.Topic("prices", 1), time.Now()
			rows := numbered(4000, "100", now.Add(-time.Minute))
			slices.Reverse(rows) // Those that are looked up come last.
			s.Produce(table, rows...)
			s.Produce(s.input, numbered(1000, "", now)...)
			a := s.prepare(s.pricing(table, true))
			a.config.UntilEnd, a.mayStop = untilEnd, untilEnd
			a.run()
			s.expect(slices.Repeat([]string{"100"}, 1000)...)
		})
	}
}

func TestARecordWaitsForAnUpdateThatItsWorkerHasNotHeardOf(t *testing.T) {
	s := newScene(t, 1)
	table := s.Topic("prices", 1)
	s.send(table, "k old")
	s.send(s.input, "k -")
	a := s.start(s.pricing(table, true))
	s.expect("old")
	// The update is read, and its commit is held up, while the record is there to be handled.
	held := a.inject(proxy.Rule{Key: kmsg.EndTxn, Count: proxy.Always, Action: proxy.HoldRequest()})
	s.send(table, "k new")
	s.send(s.input, "k -")
	s.until("the record waits for the update", func() bool {
		return slices.ContainsFunc(a.tasks(), func(t taskStatus) bool { return t.Stage == "main" && t.Waiting != "" })
	})
	held.Release()
	s.expect("old", "new")
}

func TestATablesInputIsReadFromItsStartWhereverTheJobStarts(t *testing.T) {
	t.Parallel()
	for _, rekeyed := range []bool{false, true} {
		t.Run(fmt.Sprint("re-keyed: ", rekeyed), func(t *testing.T) {
			s := newScene(t, 1)
			table, start := s.Topic("prices", 1), time.Now().Add(-time.Minute)
			s.Produce(table, numbered(1, "100", start.Add(-time.Minute))...)
			s.Produce(s.input, slices.Concat(numbered(1, "", start.Add(-time.Second)), numbered(1, "", start))...)
			a := s.prepare(s.pricing(table, rekeyed))
			a.config.StartAt = start
			a.runToEnd()
			s.expect("100")

			job, err := repair.Open(s.Client, s.job)
			s.must(err)
			defer job.Close()
			target, err := repair.ParseTarget(start.Format(time.RFC3339Nano))
			s.must(err)
			s.must(job.Reset(s.Context(), repair.Request{To: target, DropState: true}, func(plan repair.Plan) {
				if !slices.ContainsFunc(plan.Moves, func(m repair.Move) bool { return m.Topic == table && m.To == 0 }) {
					t.Errorf("the plan does not put the table's input to its start: %+v", plan)
				}
			}))
			a.successor(a.job).runToEnd()
			s.expect("100", "100")
		})
	}
}

func TestNoRecordOfAnAddedPartitionIsLate(t *testing.T) {
	s := newScene(t, 2)
	job := processor.NewJob("growing")
	s.count(processor.Rekey(processor.From(job, textTopic(s.input)), "all", codec.String, codec.String, ownKey), processor.Tumbling(time.Minute))
	dawn := time.Now().Add(-time.Hour).Truncate(time.Minute)
	send := func(minute int, partitions ...int32) {
		for _, partition := range partitions {
			s.ProduceTo(s.input, partition, at(dawn.Add(time.Duration(minute)*time.Minute)))
		}
	}
	a := s.start(job)
	send(0, 0, 1)
	send(1, 0, 1)
	s.expect("2")
	s.Grow(s.input, 4)
	send(1, 2, 3)
	send(2, 0, 1, 2, 3)
	s.expect("2", "4")
	a.requireNoAborts()
}

// passOn makes a stage that reads one topic and emits each record to another, where no declaration shows it.
func passOn(stage processor.Stage, from, to string) {
	out := textTopic(to)
	processor.From(stage, textTopic(from)).Handle(func(_ context.Context, tx *processor.Tx, r textRecord) error {
		out.Emit(tx, r.Key, r.Value)
		return nil
	})
}

func TestAStageEndsAfterThoseThatEmitToItsInput(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		order   [3]int // in which the stages of the chain are declared
		placed  bool
		refusal string
	}{
		"declared in order":     {order: [3]int{0, 1, 2}},
		"placed":                {order: [3]int{2, 1, 0}, placed: true},
		"neither, and so wrong": {order: [3]int{2, 1, 0}, refusal: "processor.Emits"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			chain, job := []string{s.input, s.Topic("first", 2), s.Topic("second", 1), s.output}, processor.NewJob("chain")
			for _, i := range test.order {
				stage := job.Stage(fmt.Sprint("link", i))
				passOn(stage, chain[i], chain[i+1])
				if test.placed {
					processor.Emits(stage, textTopic(chain[i+1]))
				} else {
					job.Writes(textTopic(chain[i+1]))
				}
			}
			s.Produce(s.input, numbered(4344, "row", time.Now())...)
			a := s.prepare(job)
			if test.refusal != "" {
				// The middle stage has something to pass on before its own input has ended.
				s.Produce(chain[1], numbered(1, "row", time.Now())...)
				a.config.UntilEnd = true
				a.run().refuses(test.refusal)
				return
			}
			a.runToEnd()
			if got := len(s.Values(s.output)); got != 4344 {
				t.Errorf("the run ended with %d rows", got)
			}
		})
	}
}

func TestStartingAtTheLatestTakesAllOfAnOpenTransaction(t *testing.T) {
	s := newScene(t, 1)
	s.send(s.input, "k before")
	_, end := s.Begin(s.input, kafkatest.Record("k", "first"), kafkatest.Record("k", "second"))
	job := processor.NewJob("copy")
	passOn(job, s.input, s.output)
	a := s.prepare(job)
	a.config.StartLatest = true
	a.run()
	s.until("the job has a place", func() bool { return s.committed(s.input, 0).At >= 0 })
	end(true)
	s.expect("first", "second")
}

func TestAWallClockTimerWaitsForTheBacklogOfAnEarlierStage(t *testing.T) {
	s := newScene(t, 1)
	job, out := processor.NewJob("deadline"), textTopic(s.output)
	s.send(s.input, "a placed", "b placed", "a paid")
	due := time.Now().Add(100 * time.Millisecond)
	var released atomic.Bool
	slow := processor.Map(processor.From(job, textTopic(s.input)), func(_ context.Context, _ *processor.Tx, r textRecord) (string, error) {
		if r.Value == "paid" && !released.Load() {
			return "", processor.Retry(nil)
		}
		return r.Value, nil
	})
	orders := processor.Rekey(slow, "orders", codec.String, codec.String, ownKey)
	deadline := processor.NewTimer(orders.Stage(), "deadline", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, key string, _ time.Time) error {
		out.Emit(tx, key, key+" expired")
		return nil
	})
	orders.Handle(func(_ context.Context, tx *processor.Tx, r textRecord) error {
		if r.Value == "paid" {
			deadline.Cancel(tx, r.Key)
		} else {
			deadline.Set(tx, r.Key, due)
			out.Emit(tx, r.Key, r.Key+" placed")
		}
		return nil
	})
	s.start(job)
	s.expect("a placed", "b placed")
	placed := time.Now()
	s.until("the deadline is long past", func() bool { return time.Since(placed) > time.Second })
	released.Store(true)
	s.expect("a placed", "b placed", "b expired")
}

func TestEventTimeCostsNoRecords(t *testing.T) {
	const partitions = 8
	s := newScene(t, partitions)
	job := processor.NewJob("wide")
	s.count(processor.Rekey(processor.From(job, textTopic(s.input)), "all", codec.String, codec.String, ownKey), processor.Tumbling(time.Minute))
	s.start(job)
	dawn := time.Now().Add(-time.Hour).Truncate(time.Minute)
	for minute := range 2 {
		for partition := range int32(partitions) {
			s.ProduceTo(s.input, partition, at(dawn.Add(time.Duration(minute)*time.Minute)))
		}
	}
	s.expect(strconv.Itoa(partitions))
	written := 0
	for partition := range int32(partitions) {
		if s.offsetAt(names.Repartition(s.job, "all"), partition, topics.HighWatermark) > 0 {
			written++
		}
	}
	if written != 1 {
		t.Errorf("records of one key, and their time, were written to %d partitions", written)
	}
}
