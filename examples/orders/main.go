// Orders ships an order once it is paid, and lets it expire if that takes more than half an hour.
package main

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Amount is an order or a payment. Its key is the order's id.
type Amount struct {
	Cents int64 `json:"cents"`
}

// Order is the state. A payment may arrive before its order.
type Order struct {
	Placed bool  `json:"placed"`
	Due    int64 `json:"due"`
	Paid   int64 `json:"paid"`
}

// Outcome is the output: "shipped" or "expired", with what was paid.
type Outcome struct {
	Status string `json:"status"`
	Paid   int64  `json:"paid"`
}

const patience = 30 * time.Minute

var (
	placed   = processor.NewTopic("orders", codec.String, codec.JSON[Amount]())
	payments = processor.NewTopic("order-payments", codec.String, codec.JSON[Amount]())
	outcomes = processor.NewTopic("order-outcomes", codec.String, codec.JSON[Outcome]())
)

func orders() *processor.Job {
	job := processor.NewJob("orders")
	job.Writes(outcomes)
	open := processor.NewTable(job, "open", codec.String, codec.JSON[Order]())

	// The wall clock waits while the inputs lag, so an outage expires no order whose payment is in the backlog.
	expiry := processor.NewTimer(job, "expiry", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, id string, _ time.Time) error {
		order, _ := open.Get(tx, id)
		open.Delete(tx, id)
		outcomes.Emit(tx, id, Outcome{Status: "expired", Paid: order.Paid})
		return nil
	})

	update := func(change func(*Order, int64)) func(context.Context, *processor.Tx, processor.Record[string, Amount]) error {
		return func(_ context.Context, tx *processor.Tx, r processor.Record[string, Amount]) error {
			order, known := open.Get(tx, r.Key)
			if change(&order, r.Value.Cents); order.Placed && order.Paid >= order.Due {
				open.Delete(tx, r.Key)
				expiry.Cancel(tx, r.Key)
				outcomes.Emit(tx, r.Key, Outcome{Status: "shipped", Paid: order.Paid})
				return nil
			}
			if open.Put(tx, r.Key, order); !known {
				expiry.Set(tx, r.Key, r.Timestamp.Add(patience))
			}
			return nil
		}
	}
	processor.From(job, placed).Handle(update(func(o *Order, cents int64) { o.Placed, o.Due = true, cents }))
	processor.From(job, payments).Handle(update(func(o *Order, cents int64) { o.Paid += cents }))
	return job
}

func main() { processor.Main(orders) }
