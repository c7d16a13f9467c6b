package processor_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var (
	purchases = processor.NewTopic("purchases", codec.String, codec.JSON[int64]())
	totals    = processor.NewTopic("totals", codec.String, codec.JSON[int64]())
)

func spending() *processor.Job {
	job := processor.NewJob("spending")
	spent := processor.NewTable(job, "spent", codec.String, codec.Int64)
	processor.From(job, purchases).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, int64]) error {
		total, _ := spent.Get(tx, r.Key)
		spent.Put(tx, r.Key, total+r.Value)
		totals.Emit(tx, r.Key, total+r.Value)
		return nil
	})
	return job
}

func ExampleMain() {
	processor.Main(spending)
}

func ExampleJob_Run() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := spending().Run(ctx, processor.Config{Standbys: 1}); err != nil {
		log.Print(err)
	}
}

func ExampleJob_String() {
	fmt.Print(spending())
	// Output:
	// job spending
	//   stage main
	//     0: from purchases
	//     1: handle <- 0
	//     state: spent
}

func ExampleAggregate() {
	job := processor.NewJob("hourly")
	hours, _ := processor.Aggregate(processor.From(job, purchases).Disorder(time.Minute), "hours", processor.Tumbling(time.Hour),
		processor.Fold[string, int64, int64]{
			Codec: codec.Int64,
			Add:   func(sum int64, r processor.Record[string, int64]) int64 { return sum + r.Value },
		})
	hours.To(processor.NewTopic("hourly-totals", codec.String, codec.JSON[processor.Window[int64]]()))
	fmt.Print(job)
	// Output:
	// job hourly
	//   stage main
	//     0: from purchases
	//     1: aggregate hours <- 0
	//     2: late <- 1
	//     3: to hourly-totals <- 1
	//     state: hours
}

func ExampleNewTimer() {
	job := processor.NewJob("reminders")
	reminders := processor.NewTopic("reminders", codec.String, codec.String)
	silence := processor.NewTimer(job, "silence", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, customer string, _ time.Time) error {
		reminders.Emit(tx, customer, "no purchase for a week")
		return nil
	})
	processor.From(job, purchases).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, int64]) error {
		silence.Set(tx, r.Key, r.Timestamp.Add(7*24*time.Hour)) // Each purchase moves it.
		return nil
	})
	fmt.Println(job.Validate())
	// Output: <nil>
}

// Each task's part of the table holds the purchases of its customers, in the order of their times.
func ExampleTable_Leading() {
	type entry struct {
		Customer string
		Millis   int64
	}
	job := processor.NewJob("history")
	history := processor.NewTable(job, "history", codec.Tuple[entry](), codec.Int64)
	processor.From(job, purchases).Handle(func(_ context.Context, tx *processor.Tx, r purchase) error {
		for _, cents := range history.Leading(tx, entry{Customer: r.Key}, 1) {
			fmt.Println(r.Key, "has paid", cents, "before")
		}
		history.Put(tx, entry{r.Key, r.Timestamp.UnixMilli()}, r.Value)
		return nil
	})

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "anna", 9000, 0)
		buy(d, "ann", 100, time.Hour)
	})
	// Output: ann has paid 250 before
}
