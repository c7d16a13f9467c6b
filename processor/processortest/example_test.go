package processortest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/testing/exampletest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type (
	sale  = processor.Record[string, string]
	sales = processor.Stream[string, string]
)

var (
	orders  = processor.NewTopic("orders", codec.String, codec.String) // from a product to an order's id
	prices  = processor.NewTopic("prices", codec.String, codec.String)
	billed  = processor.NewTopic("billed", codec.String, codec.String)
	morning = time.Date(2029, 1, 1, 9, 0, 0, 0, time.UTC)
)

// billing prices each order, and rejects one whose product has no price.
func billing() *processor.Job {
	job := processor.NewJob("billing")
	table := processor.AsLatest(processor.From(job, prices), "price")
	processor.From(job, orders).Handle(func(_ context.Context, tx *processor.Tx, r sale) error {
		price, found := table.Get(tx, r.Key)
		if !found {
			return processor.Reject(errors.New("no price"))
		}
		billed.Emit(tx, r.Key, r.Value+" costs "+price)
		return nil
	})
	return job
}

func ExampleDriver_Redrive() {
	t := new(exampletest.T)
	defer t.End()

	d := processortest.New(t, billing(), processortest.Options{})
	processortest.Send(d, orders, "tea", "order 1")
	fmt.Println(d.DeadLetters()[0].Error)

	processortest.Send(d, prices, "tea", "3.00")
	fmt.Println(d.Redrive(), processortest.Values(d, billed))
	// Output:
	// no price
	// 1 [order 1 costs 3.00]
}

func ExampleDriver_Reset() {
	t := new(exampletest.T)
	defer t.End()

	d := processortest.New(t, billing(), processortest.Options{})
	processortest.Send(d, prices, "tea", "3.00")
	processortest.Send(d, orders, "tea", "order 1")
	d.Advance(time.Hour)
	processortest.Send(d, orders, "tea", "order 2")
	fmt.Println(processortest.Values(d, billed))

	// The price is older than this, but a lookup's input is read from its start.
	d.Reset(processortest.Reset{To: d.Now(), DropState: true})
	fmt.Println(processortest.Values(d, billed))
	// Output:
	// [order 1 costs 3.00 order 2 costs 3.00]
	// [order 2 costs 3.00]
}

func ExampleDriver_PauseStage() {
	t := new(exampletest.T)
	defer t.End()

	job := processor.NewJob("by-id")
	processor.Rekey(processor.From(job, orders), "ids", codec.String, codec.String, func(r sale) string { return r.Value }).To(billed)
	d := processortest.New(t, job, processortest.Options{})

	d.PauseStage("ids")
	processortest.Send(d, orders, "tea", "order 1")
	fmt.Println(processortest.Values(d, billed))
	d.ResumeStage("ids")
	fmt.Println(processortest.Values(d, billed))
	// Output:
	// []
	// [order 1]
}

func ExampleCheckReplay() {
	t := new(exampletest.T)
	defer t.End()

	// A table of latest values that changes is one of the things that make an answer depend on the run.
	processortest.CheckReplay(t, billing, processortest.Options{}, func(d *processortest.Driver) {
		processortest.Send(d, prices, "tea", "3.00")
		processortest.Send(d, orders, "tea", "order 1")
		processortest.Send(d, prices, "tea", "3.50")
	})
	// Output:
	// processortest: the job's answer as a backfill is not its answer live:
	// topic billed, key "tea", value "order 1 costs 3.00": 1 live, 0 here
	// topic billed, key "tea", value "order 1 costs 3.50": 0 live, 1 here
}

func ExampleDriver_PauseCalls() {
	t := new(exampletest.T)
	defer t.End()
	job := processor.NewJob("billing")
	processor.MapAsync(processor.From(job, orders), "price", processor.Calls{}, func(_ context.Context, r sale) (string, error) {
		return r.Value + " costs 3", nil
	}).To(billed)

	d := processortest.New(t, job, processortest.Options{})
	d.PauseCalls("price")
	processortest.Send(d, orders, "tea", "order-1")
	fmt.Println(processortest.Values(d, billed))
	d.ResumeCalls("price")
	fmt.Println(processortest.Values(d, billed))
	// Output:
	// []
	// [order-1 costs 3]
}
