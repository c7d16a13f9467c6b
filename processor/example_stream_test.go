package processor_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func ExampleStream_Filter() {
	job := processor.NewJob("large")
	show(processor.From(job, purchases).Filter(func(r purchase) bool { return r.Value >= 1000 }))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
	})
	// Output:
	// bob 9000
}

func ExampleStream_Branch() {
	job := processor.NewJob("sizes")
	large, small := processor.From(job, purchases).Branch(func(r purchase) bool { return r.Value >= 1000 })
	large.To(processor.NewTopic("for-review", codec.String, codec.JSON[int64]()))
	show(small)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
	})
	// Output:
	// ann 250
}

func ExampleMap() {
	job := processor.NewJob("euros")
	show(processor.Map(processor.From(job, purchases), func(_ context.Context, _ *processor.Tx, r purchase) (string, error) {
		return fmt.Sprintf("€%d.%02d", r.Value/100, r.Value%100), nil
	}))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
	})
	// Output:
	// ann €2.50
}

func ExampleFlatMap() {
	job := processor.NewJob("instalments")
	show(processor.FlatMap(processor.From(job, purchases), func(_ context.Context, _ *processor.Tx, r purchase) ([]int64, error) {
		return []int64{r.Value - r.Value/2, r.Value / 2}, nil
	}))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 251, 0)
	})
	// Output:
	// ann 126
	// ann 125
}

func ExampleMerge() {
	job := processor.NewJob("movements")
	refunds := processor.NewTopic("refunds", codec.String, codec.JSON[int64]())
	show(processor.Merge(processor.From(job, purchases), processor.From(job, refunds)))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		processortest.Send(d, refunds, "ann", -100)
	})
	// Output:
	// ann 250
	// ann -100
}

func ExampleFromPattern() {
	job := processor.NewJob("shops")
	processor.FromPattern(job, "purchases-.*", codec.String, codec.JSON[int64]()).To(totals)
	fmt.Print(job)
	// Output:
	// job shops
	//   stage main
	//     0: from purchases-.*
	//     1: to totals <- 0
}

func ExampleRekey() {
	job := processor.NewJob("by-euros")
	show(processor.Rekey(processor.From(job, purchases), "by-euros", codec.Int64, codec.JSON[int64](),
		func(r purchase) int64 { return r.Value / 100 }))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
	})
	// Output:
	// 2 250
	// 90 9000
}

// The countries come from a producer built on librdkafka, so the re-key places its keys as that does.
func ExampleRekeyInto() {
	job := processor.NewJob("customers")
	customers := job.Stage("customers")
	country := processor.AsLatest(processor.From(customers, countries), "country")
	lowerCase := processor.RekeyInto(customers, processor.From(job, purchases), "lower-case", codec.String, codec.JSON[int64](),
		func(r purchase) string { return strings.ToLower(r.Key) }).PartitionedBy(processor.CRC32)
	show(processor.Join(lowerCase, country, processor.Inner))

	run(job, func(d *processortest.Driver) {
		processortest.Send(d, countries, "ann", "DE")
		buy(d, "ANN", 250, 0)
	})
	// Output:
	// ann {250 DE true true}
}

func ExampleDistinct() {
	job := processor.NewJob("double-clicks")
	id := func(r purchase) string { return fmt.Sprint(r.Key, "/", r.Value) }
	passed := processor.Distinct(processor.From(job, purchases), "seen", time.Minute, id).History(time.Hour)
	passed.Late().To(processor.NewTopic("too-old-to-tell", codec.String, codec.JSON[int64]()))
	show(passed)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "ann", 250, time.Second)
		buy(d, "ann", 250, time.Hour)
	})
	// Output:
	// ann 250
	// ann 250
}

// A stage may read what another emits. Declaring that lets the reader wait for the writer.
func ExampleEmits() {
	job := processor.NewJob("relay")
	processor.Emits(job, totals)
	processor.From(job, purchases).Handle(func(_ context.Context, tx *processor.Tx, r purchase) error {
		totals.Emit(tx, r.Key, 2*r.Value)
		return nil
	})
	show(processor.From(job.Stage("reader"), totals))

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
	})
	// Output:
	// ann 500
}
