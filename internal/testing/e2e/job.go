// Package e2e is the job on which tests watch, query and secure workers. It has two stages with exposed tables, and
// orders that make it misbehave.
package e2e

import (
	"context"
	"errors"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Order is the input. Its key is the customer.
type Order struct {
	Item   string `json:"item"`
	Cents  int64  `json:"cents"`
	Retry  string `json:"retry,omitempty"`  // the error with which it is retried for ever
	Reject bool   `json:"reject,omitempty"` // it becomes a dead letter
	Hang   bool   `json:"hang,omitempty"`   // its handler does not return for HangFor
	Slow   bool   `json:"slow,omitempty"`   // its handler takes a millisecond
}

// HangFor is long enough to be found stuck, and then to be waited for in vain.
const HangFor = 20 * time.Second

// Job keeps each customer's total in the table "spent" and last item, for a minute of event time, in "recent". It then re-keys by
// item, keeps each one's count in "sold", and emits that. The table "private" is not exposed.
func Job(input, output string) *processor.Job {
	counts := processor.NewTopic(output, codec.String, codec.Int64)
	job := processor.NewJob("shop")
	job.Writes(counts)
	orders := processor.From(job, processor.NewTopic(input, codec.String, codec.JSON[Order]()))

	spent := processor.NewTable(job, "spent", codec.String, codec.Int64).Expose()
	recent := processor.NewTable(job, "recent", codec.String, codec.String).TTL(processor.EventClock, time.Minute).Expose()
	orders.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Order]) error {
		total, _ := spent.Get(tx, r.Key)
		spent.Put(tx, r.Key, total+r.Value.Cents)
		recent.Put(tx, r.Key, r.Value.Item)
		return misbehave(r.Value)
	})

	paid := orders.Filter(func(r processor.Record[string, Order]) bool { return r.Value.Cents > 0 })
	items := processor.Rekey(paid, "items", codec.String, codec.JSON[Order](), func(r processor.Record[string, Order]) string { return r.Value.Item })
	sold := processor.NewTable(items.Stage(), "sold", codec.String, codec.Int64).Expose()
	processor.NewTable(items.Stage(), "private", codec.String, codec.Int64)
	items.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Order]) error {
		n, _ := sold.Get(tx, r.Key)
		sold.Put(tx, r.Key, n+1)
		counts.Emit(tx, r.Key, n+1)
		return nil
	})
	return job
}

func misbehave(o Order) error {
	switch {
	case o.Retry != "":
		return processor.Retry(errors.New(o.Retry))
	case o.Reject:
		return processor.Reject(errors.New("rejected"))
	case o.Hang:
		time.Sleep(HangFor)
	case o.Slow:
		time.Sleep(time.Millisecond)
	}
	return nil
}
