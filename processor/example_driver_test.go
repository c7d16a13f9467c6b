package processor_test

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/testing/exampletest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// What the examples share, beside the topics purchases and totals.
var (
	countries = processor.NewTopic("countries", codec.String, codec.String) // of each customer
	nine      = time.Date(2029, 1, 1, 9, 0, 0, 0, time.UTC)

	addUp = processor.Fold[string, int64, int64]{
		Codec: codec.Int64,
		Add:   func(sum int64, r purchase) int64 { return sum + r.Value },
		Merge: func(a, b int64) int64 { return a + b },
	}
)

// run sends records through a job without a broker, as a test would, and then ends its input.
func run(job *processor.Job, send func(*processortest.Driver)) {
	t := new(exampletest.T)
	defer t.End()
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	send(d)
	d.End()
}

// buy sends a purchase that was made so long after nine o'clock.
func buy(d *processortest.Driver, customer string, cents int64, after time.Duration) {
	processortest.SendMessage(d, purchases, processor.Message[string, int64]{Key: customer, Value: cents, Timestamp: nine.Add(after)})
}

// forget sends a tombstone.
func forget[V any](d *processortest.Driver, from *processor.Topic[string, V], key string) {
	processortest.SendMessage(d, from, processor.Message[string, V]{Key: key, Tombstone: true})
}

// show ends a stream in standard output. A real job would call To.
func show[K, V any](s *processor.Stream[K, V]) {
	s.Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[K, V]) error {
		fmt.Println(r.Key, r.Value)
		return nil
	})
}

func showWindows(s *processor.Stream[string, processor.Window[int64]]) {
	s.Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Window[int64]]) error {
		const layout = "Jan 2 15:04"
		fmt.Println(r.Key, r.Value.Start.Format(layout), "to", r.Value.End.Format(layout), r.Value.Value)
		return nil
	})
}

func showChanges[K, V any](v *processor.View[K, V]) {
	v.Changes().Handle(func(_ context.Context, _ *processor.Tx, r processor.Record[K, processor.Change[V]]) error {
		if r.Value.HasNew {
			fmt.Println(r.Key, r.Value.New)
		} else {
			fmt.Println(r.Key, "is gone")
		}
		return nil
	})
}
