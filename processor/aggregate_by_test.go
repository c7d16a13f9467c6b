package processor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func everyone(amount) string { return "all" }

func TestOnlyOnePartOfEachTaskCrossesTheRekey(t *testing.T) {
	const partitions = 3
	merges, least := 0, sum
	least.Add = func(old int64, r amount) int64 {
		if old == 0 {
			return r.Value
		}
		return min(old, r.Value)
	}
	least.Merge = func(a, b int64) int64 { // It would go wrong with the zero aggregate.
		merges++
		return min(a, b)
	}
	d := start(t, processortest.Options{Partitions: partitions}, func(job *processor.Job) {
		lowest, _ := processor.AggregateBy(processor.From(job, orders), "lowest", codec.String, everyone, processor.Tumbling(time.Hour), least)
		printTotals(lowest)
	})
	for i := range 300 {
		sendAt(d, orders, fmt.Sprint(i), int64(7+i), time.Duration(i)*time.Second)
	}
	deleteAt(d, orders, "0", time.Minute)
	d.End()
	expect(t, d, "all 7")
	if merges != partitions-1 {
		t.Errorf("the parts of %d tasks took %d merges", partitions, merges)
	}
}

func TestPartsSurviveAStageThatShrinksAndGrowsWithinOneWindow(t *testing.T) {
	build := func(count int) *processor.Job {
		return jobOf(func(job *processor.Job) {
			spread := processor.Rekey(processor.From(job, orders), "spread", codec.String, codec.Int64, sameKey)
			processor.Partitions(spread.Stage(), count)
			totals, _ := processor.AggregateBy(spread, "totals", codec.String, everyone, processor.Tumbling(time.Hour), sum)
			printTotals(totals)
		})
	}
	d := processortest.New(t, build(4), processortest.Options{Partitions: 2})
	for _, count := range []int{2, 5, 1, 3} {
		for i := range 25 {
			sendAt(d, orders, fmt.Sprint(i), 1, time.Minute)
		}
		d.Deploy(build(count))
		d.Rescale()
	}
	d.End()
	expect(t, d, "all 100")
}

func TestAggregateByDoesNotComputeFromAMissingKey(t *testing.T) {
	d := start(t, processortest.Options{}, func(job *processor.Job) {
		totals, _ := processor.AggregateBy(processor.From(job, orders), "totals", codec.String, sameKey, processor.Tumbling(time.Hour), sum)
		printTotals(totals)
	})
	processortest.SendMessage(d, orders, processor.Message[string, int64]{NullKey: true, Value: 1, Timestamp: dawn})
	d.End()
	expect(t, d)
	expectLetters(t, d, "depends on the record's key")
}

func TestAggregateByRefusesWhatPartsCannotGive(t *testing.T) {
	hour, unmerged := processor.Tumbling(time.Hour), sum
	unmerged.Merge = nil
	validate := func(windows processor.Windows, fold processor.Fold[string, int64, int64]) error {
		return jobOf(func(job *processor.Job) {
			totals, _ := processor.AggregateBy(processor.From(job, orders), "totals", codec.String, everyone, windows, fold)
			printTotals(totals)
		}).Validate()
	}
	for _, windows := range []processor.Windows{processor.Sessions(time.Hour), processor.Sliding(time.Hour), hour.EveryUpdate(), hour.Corrections(time.Hour)} {
		expectError(t, validate(windows, sum), "use Rekey and Aggregate")
	}
	expectError(t, validate(hour, unmerged), "needs Codec, Add and Merge")
}
