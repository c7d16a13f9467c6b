package cookbook

import (
	"context"
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var (
	usage   = processor.NewTopic("usage", codec.String, codec.JSON[int64]()) // by customer
	bills   = processor.NewTopic("bills", codec.String, codec.JSON[int64]()) // by customer and day
	tooLate = processor.NewTopic("usage-too-late", codec.String, codec.JSON[int64]())
)

func billByDay(zone *time.Location) *processor.Job {
	job := processor.NewJob("billing")
	job.Writes(bills)
	used := processor.From(job, usage).Disorder(time.Minute).IdleAfter(10 * time.Minute)
	days, late := processor.Aggregate(used, "days", processor.Days(zone).Grace(time.Hour).Corrections(72*time.Hour), processor.Fold[string, int64, int64]{
		Codec: codec.Int64,
		Add:   func(sum int64, r processor.Record[string, int64]) int64 { return sum + r.Value },
		Merge: func(a, b int64) int64 { return a + b },
	})
	days.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, processor.Window[int64]]) error {
		bills.Emit(tx, r.Key+" "+r.Value.Start.In(zone).Format(time.DateOnly), r.Value.Value)
		return nil
	})
	late.To(tooLate)
	return job
}

func TestBillByDay(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	evening := time.Date(2030, 3, 10, 23, 30, 0, 0, zone) // The day has 23 hours, and in UTC it is over.
	d := processortest.New(t, billByDay(zone), processortest.Options{Now: evening})
	use := func(units int64) (written []string) {
		processortest.SendMessage(d, usage, processor.Message[string, int64]{Key: "ann", Value: units, Timestamp: evening})
		d.Advance(48 * time.Hour)
		for _, r := range processortest.Read(d, bills) {
			written = append(written, fmt.Sprint(r.Key, ": ", r.Value))
		}
		return written
	}
	expect(t, use(5), "[ann 2030-03-10: 5]")
	expect(t, use(2), "[ann 2030-03-10: 7]")
	expect(t, use(1), "[]")
	expect(t, processortest.Values(d, tooLate), "[1]")
}
