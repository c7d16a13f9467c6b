package processortest_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/testing/exampletest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// counting counts how often each order of a product has come. Its table's keys are not those of its records.
func counting() *processor.Job {
	job := processor.NewJob("counting")
	seen := processor.NewTable(job, "seen", codec.String, codec.Int64).RoutedBy(func(key string) []byte {
		product, _, _ := strings.Cut(key, "/")
		return []byte(product)
	})
	processor.From(job, orders).Handle(func(_ context.Context, tx *processor.Tx, r sale) error {
		n, _ := seen.Get(tx, r.Key+"/"+r.Value)
		seen.Put(tx, r.Key+"/"+r.Value, n+1)
		billed.Emit(tx, r.Key, fmt.Sprint(n+1))
		return nil
	})
	return job
}

func ExampleDriver_Rescale() {
	t := new(exampletest.T)
	defer t.End()

	d := processortest.New(t, counting(), processortest.Options{Partitions: 2})
	processortest.Send(d, orders, "tea", "order 1")
	d.AddPartitions(orders.Name(), 5)
	d.Rescale()
	processortest.Send(d, orders, "tea", "order 1")
	fmt.Println(processortest.Values(d, billed))
	// Output: [1 2]
}

func ExampleDriver_Restore() {
	t := new(exampletest.T)
	defer t.End()

	d := processortest.New(t, counting(), processortest.Options{})
	processortest.Send(d, orders, "tea", "order 1")
	savepoint := d.Save()
	processortest.Send(d, orders, "tea", "order 1")

	d.Restore(savepoint) // The second record is handled again, on the state that it first met.
	fmt.Println(processortest.Values(d, billed))
	// Output: [1 2 2]
}
