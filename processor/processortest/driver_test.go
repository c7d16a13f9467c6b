package processortest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestASeedExposesStateKeptOutsideTables(t *testing.T) {
	in, out := processor.NewTopic("in", codec.String, codec.String), processor.NewTopic("out", codec.String, codec.Int64)
	count := func(seed uint64, inTable bool) []int64 {
		job := processor.NewJob("job")
		table, variable := processor.NewTable(job, "counts", codec.String, codec.Int64), int64(0)
		processor.From(job, in).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, string]) error {
			if inTable {
				variable, _ = table.Get(tx, r.Key)
			}
			variable++
			table.Put(tx, r.Key, variable)
			out.Emit(tx, r.Key, variable)
			return nil
		})
		d := processortest.New(t, job, processortest.Options{Seed: seed})
		for range 300 {
			processortest.Send(d, in, "k", "")
		}
		return processortest.Values(d, out)
	}
	want := count(0, true)
	if len(want) != 300 || !slices.Equal(count(1, true), want) {
		t.Error("crashes changed a count that is kept in a table")
	}
	if first := count(1, false); slices.Equal(first, want) || !slices.Equal(first, count(1, false)) {
		t.Error("a count that is kept in a variable should go wrong, and the same way each time")
	}
}

func TestARedrivenRecordThatIsStillBadDoesNotStopTheJob(t *testing.T) {
	failure := processor.Reject(errors.New("not yet"))
	job := processor.NewJob("billing")
	processor.From(job, orders).Handle(func(context.Context, *processor.Tx, sale) error { return failure })
	d := processortest.New(t, job, processortest.Options{})
	processortest.Send(d, orders, "tea", "order 1")
	d.DeadLetters()

	failure = errors.New("still bad")
	d.Redrive()
	if letters := d.DeadLetters(); d.Err() != nil || len(letters) == 0 || letters[len(letters)-1].Error != "still bad" {
		t.Errorf("the letters are %q, and the job has stopped with %v", letters, d.Err())
	}
}
