package processor_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

const manyKeys = 40

// numbering answers each command with its value, and with how many the table has counted under a key made from it.
func numbering(from *processor.Stream[string, string], tableKey func(text) string) *processor.Table[string, int64] {
	counts := processor.NewTable(from.Stage(), "counts", codec.String, codec.Int64)
	from.Handle(func(_ context.Context, tx *processor.Tx, r text) error {
		if r.Value == "bad" {
			return processor.Reject(errors.New("no"))
		}
		n, _ := counts.Get(tx, tableKey(r))
		counts.Put(tx, tableKey(r), n+1)
		results.Emit(tx, r.Key, fmt.Sprint(r.Value, " is ", n+1))
		return nil
	})
	return counts
}

func withSuffix(r text) string { return r.Key + "/daily" }

func sendRound(d *processortest.Driver, value string) {
	for key := range manyKeys {
		processortest.Send(d, commands, strconv.Itoa(key), value)
	}
}

// expectRounds wants the same results for each key, in order.
func expectRounds(t *testing.T, d *processortest.Driver, want ...string) {
	t.Helper()
	got := map[string][]string{}
	for _, r := range processortest.Read(d, results) {
		got[r.Key] = append(got[r.Key], r.Value)
	}
	for key := range manyKeys {
		if got := got[strconv.Itoa(key)]; !slices.Equal(got, want) {
			t.Fatalf("key %d has the results %q, want %q (%v)", key, got, want, d.Err())
		}
	}
}

func grow(d *processortest.Driver, partitions int) {
	d.AddPartitions(commands.Name(), partitions)
	d.Rescale()
}

func TestUnreadInputKeepsItsOrderThroughRescalesInARow(t *testing.T) {
	for seed := range uint64(5) {
		d := start(t, processortest.Options{Partitions: 2, Seed: seed}, func(job *processor.Job) { numbering(processor.From(job, commands), sameKey) })
		sendRound(d, "a")
		d.Pause()
		for i, partitions := range []int{3, 7, 8} {
			d.Advance(time.Second)
			sendRound(d, fmt.Sprint("old", i))
			d.AddPartitions(commands.Name(), partitions)
			d.Advance(time.Second)
			sendRound(d, fmt.Sprint("new", i))
			d.Rescale()
		}
		d.Resume()
		expectRounds(t, d, "a is 1", "old0 is 2", "new0 is 3", "old1 is 4", "new1 is 5", "old2 is 6", "new2 is 7")
	}
}

func TestAddedPartitionsStopTheJobUntilItIsRescaled(t *testing.T) {
	d := start(t, processortest.Options{Partitions: 2}, func(job *processor.Job) { numbering(processor.From(job, commands), sameKey) })
	sendRound(d, "a")
	d.AddPartitions(commands.Name(), 3)
	sendRound(d, "b")
	expectError(t, d.Err(), "--rescale")
	expectRounds(t, d, "a is 1")
	d.Rescale()
	expectRounds(t, d, "b is 2")
}

func TestAStrayReachesItsOwnerAfterTheSearchHasEnded(t *testing.T) {
	d := start(t, processortest.Options{Partitions: 1}, func(job *processor.Job) { numbering(processor.From(job, commands), sameKey) })
	sendRound(d, "a")
	grow(d, 3)
	d.Advance(24 * time.Hour)
	for key := range manyKeys {
		processortest.SendMessage(d, commands, message{Key: strconv.Itoa(key), Value: "stray", Partition: new(int32(0))})
	}
	sendRound(d, "b")
	expectRounds(t, d, "a is 1", "stray is 2", "b is 3")
}

func TestADeadLetterFollowsItsKeyThroughARescale(t *testing.T) {
	for _, rekeyed := range []bool{false, true} {
		d := start(t, processortest.Options{Partitions: 2}, func(job *processor.Job) {
			from := processor.From(job, commands)
			if rekeyed {
				from = processor.Rekey(from, "again", codec.String, codec.String, sameKey)
			}
			numbering(from, sameKey)
		})
		mend := func(processortest.DeadLetter) ([]byte, bool) { return []byte("mended"), true }
		sendRound(d, "a")
		sendRound(d, "bad")
		d.Pause()
		d.RedriveSome(mend) // These are on their way back when the state moves.
		grow(d, 3)
		d.Resume()
		sendRound(d, "bad")
		grow(d, 5)
		d.RedriveSome(mend)
		expectRounds(t, d, "a is 1", "mended is 2", "mended is 3")
	}
}

func TestARekeysPartitionsAreRaisedAndLowered(t *testing.T) {
	with := func(partitions int) *processor.Job {
		return jobOf(func(job *processor.Job) {
			again := processor.Rekey(processor.From(job, commands), "again", codec.String, codec.String, sameKey)
			processor.Partitions(again.Stage(), partitions)
			numbering(again, sameKey)
		})
	}
	d := processortest.New(t, with(4), processortest.Options{Partitions: 2})
	sendRound(d, "a")
	for _, partitions := range []int{7, 1, 3} {
		d.PauseStage("again")
		sendRound(d, strconv.Itoa(partitions))
		d.Deploy(with(partitions))
		expectError(t, d.Err(), "--rescale")
		d.Rescale()
	}
	d.ResumeStage("again")
	expectRounds(t, d, "a is 1", "7 is 2", "1 is 3", "3 is 4")
}

func TestATableWithKeysOfItsOwnMustSayHowItIsRouted(t *testing.T) {
	with := func(route func(string) []byte) *processor.Job {
		return jobOf(func(job *processor.Job) {
			if counts := numbering(processor.From(job, commands), withSuffix); route != nil {
				counts.RoutedBy(route)
			}
		})
	}
	for _, partitions := range []int{1, 2} {
		d := processortest.New(t, with(nil), processortest.Options{Partitions: partitions})
		sendRound(d, "a")
		grow(d, 3)
		expectError(t, d.Err(), `"counts"`, "RoutedBy")

		d.Deploy(with(func(string) []byte { panic("oops") }))
		d.Rescale()
		expectError(t, d.Err(), "RoutedBy", "oops")
		if partitions > 1 {
			d.Deploy(with(func(key string) []byte { return []byte(key) }))
			d.Rescale()
			expectError(t, d.Err(), "by its RoutedBy")
		}

		d.Deploy(with(func(key string) []byte { return []byte(strings.TrimSuffix(key, "/daily")) }))
		d.Rescale()
		sendRound(d, "b")
		expectRounds(t, d, "a is 1", "b is 2")
	}
}

func TestAnEntryOfNoKeyStaysWithItsTask(t *testing.T) {
	with := func(partitions int) *processor.Job {
		return jobOf(func(job *processor.Job) {
			again := processor.Rekey(processor.From(job, commands), "again", codec.String, codec.String, sameKey)
			processor.Partitions(again.Stage(), partitions)
			numbering(again, func(text) string { return "all" }).RoutedBy(func(string) []byte { return nil })
		})
	}
	d := processortest.New(t, with(1), processortest.Options{})
	sendRound(d, "a")
	d.Deploy(with(2))
	d.Rescale()
	if got := processortest.Contents(d, "counts", codec.String, codec.Int64); !maps.Equal(got, map[string]int64{"all": manyKeys}) {
		t.Errorf("the table holds %v", got)
	}
	sendRound(d, "b")
	d.Deploy(with(1))
	d.Rescale()
	expectError(t, d.Err(), "task 1, which would be gone")
}

func TestInputThatNoKnownRulePlacedIsNotRescaled(t *testing.T) {
	for want, topic := range map[string]*processor.Topic[string, string]{
		"a rule of your own":                       processor.NewTopic("commands", codec.String, codec.String).PartitionedBy(processor.OwnRule),
		"is not where a known partitioner puts it": commands,
	} {
		d := start(t, processortest.Options{Partitions: 2}, func(job *processor.Job) { numbering(processor.From(job, topic), sameKey) })
		for key := range manyKeys {
			processortest.SendMessage(d, topic, message{Key: strconv.Itoa(key), Partition: new(int32(key / 20))})
		}
		grow(d, 3)
		expectError(t, d.Err(), want, "Rekey")
	}
}

func TestPendingEffectsKeepTheirIDsAndOrderThroughARescale(t *testing.T) {
	o := &outside{calls: processor.Calls{InFlight: 3}}
	d := o.start(t, processortest.Options{})
	d.PauseCalls("act")
	sendRound(d, "a")
	sendRound(d, "b")
	savepoint := d.Save()
	d.ResumeCalls("act")
	expectRounds(t, d, "A", "B")

	d.PauseCalls("act")
	d.AddPartitions(commands.Name(), 3)
	d.Restore(savepoint)
	sendRound(d, "c")
	grow(d, 4)
	d.ResumeCalls("act")
	expectRounds(t, d, "A", "B", "C")
	for key, acted := range o.acted {
		if !slices.Equal(acted, []string{"a", "b", "c"}) {
			t.Fatalf("for key %s the service did %q", key, acted)
		}
	}
}

func TestAWindowThatOneTaskHasClosedStaysClosedWhenTasksMerge(t *testing.T) {
	d := start(t, processortest.Options{Partitions: 2}, func(job *processor.Job) {
		totals, late := processor.Aggregate(processor.From(job, orders), "totals", processor.Tumbling(time.Minute), sum)
		printTotals(totals)
		printLate(late)
	})
	for key := range manyKeys {
		sendAt(d, orders, strconv.Itoa(key), 1, time.Second)
	}
	sendAt(d, orders, "0", 1, time.Hour)
	closed := processortest.Values(d, results)
	d.AddPartitions(orders.Name(), 3)
	d.Rescale()
	for _, result := range closed {
		sendAt(d, orders, strings.Fields(result)[0], 10, 2*time.Second)
	}
	d.End()
	got := processortest.Values(d, results)
	late := len(got) - len(slices.DeleteFunc(slices.Clone(got), func(result string) bool { return result == "late 2s" }))
	if len(closed) == 0 || len(closed) == manyKeys || late != len(closed) || len(got) != manyKeys+1 {
		t.Errorf("after %q came %q, want a late record for each of those, and the other windows", closed, got)
	}
}

func TestASavepointIsRefusedByABuildThatWouldMisreadIt(t *testing.T) {
	one := []*processor.Topic[string, string]{commands}
	d := processortest.New(t, release(one, []string{"a"}, nil), processortest.Options{})
	sendRound(d, "")
	savepoint := d.Save()
	d.Deploy(release(one, []string{"b"}, func(job *processor.Job) { job.Retire("a") }))
	sendRound(d, "")
	d.Deploy(release(one, []string{"b"}, nil))
	d.Restore(savepoint)
	expectError(t, d.Err(), `"a"`, "Retire")

	d.Deploy(release(one, []string{"a"}, nil)) // The savepoint knows nothing of the bad release's table.
	d.Restore(savepoint)
	expectRounds(t, d, "[1]", "[1]", "[2]")
}

func TestTimersFireWithinTheBacklogOfARescale(t *testing.T) {
	for seed := range uint64(4) {
		d := start(t, processortest.Options{Partitions: 3, Seed: seed}, func(job *processor.Job) {
			quiet := processor.NewTimer(job, "quiet", codec.String, processor.EventClock, func(_ context.Context, tx *processor.Tx, key string, _ time.Time) error {
				results.Emit(tx, key, "quiet")
				return nil
			})
			hourOf := func(r text) (time.Time, error) {
				hour, err := strconv.Atoi(r.Value)
				return dawn.Add(time.Duration(hour) * time.Hour), err
			}
			processor.From(job, commands).EventTime(hourOf).Handle(func(_ context.Context, tx *processor.Tx, r text) error {
				results.Emit(tx, r.Key, r.Value)
				quiet.Set(tx, r.Key, r.Timestamp.Add(90*time.Minute))
				return nil
			})
		})
		sendRound(d, "0")
		d.Pause()
		sendRound(d, "2")
		sendRound(d, "3")
		d.Advance(time.Second)
		d.AddPartitions(commands.Name(), 5)
		sendRound(d, "5")
		sendRound(d, "7")
		d.Rescale()
		d.Resume()
		expectRounds(t, d, "0", "quiet", "2", "3", "quiet", "5", "quiet", "7")
	}
}
