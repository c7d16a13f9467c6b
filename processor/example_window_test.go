package processor_test

import (
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func ExampleTumbling() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Tumbling(time.Hour), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Jan 1 09:00 to Jan 1 10:00 3
	// ann Jan 1 10:00 to Jan 1 11:00 4
}

func ExampleHopping() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Hopping(2*time.Hour, time.Hour), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Jan 1 08:00 to Jan 1 10:00 3
	// ann Jan 1 09:00 to Jan 1 11:00 7
	// ann Jan 1 10:00 to Jan 1 12:00 4
}

func ExampleSessions() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Sessions(30*time.Minute), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Jan 1 09:00 to Jan 1 09:50 3
	// ann Jan 1 10:10 to Jan 1 10:40 4
}

// What each customer has spent in the last hour, whenever that changes.
func ExampleSliding() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Sliding(time.Hour), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
	})
	// Output:
	// ann Jan 1 08:00 to Jan 1 09:00 1
	// ann Jan 1 08:20 to Jan 1 09:20 3
	// ann Jan 1 09:00 to Jan 1 10:00 2
}

func ExampleDays() {
	job := processor.NewJob("spending")
	honolulu, _ := time.LoadLocation("Pacific/Honolulu") // It is still December there.
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Days(honolulu), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Dec 31 00:00 to Jan 1 00:00 3
	// ann Jan 1 00:00 to Jan 2 00:00 4
}

func ExampleWeeks() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Weeks(time.UTC, time.Sunday), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Dec 31 00:00 to Jan 7 00:00 7
}

func ExampleMonths() {
	job := processor.NewJob("spending")
	honolulu, _ := time.LoadLocation("Pacific/Honolulu") // It is still December there.
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Months(honolulu), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 2, 20*time.Minute)
		buy(d, "ann", 4, 70*time.Minute)
	})
	// Output:
	// ann Dec 1 00:00 to Jan 1 00:00 3
	// ann Jan 1 00:00 to Feb 1 00:00 4
}

// The second purchase comes after its hour has closed, and the hour is given again.
func ExampleWindows_Corrections() {
	job := processor.NewJob("spending")
	sums, _ := processor.Aggregate(processor.From(job, purchases), "sums", processor.Tumbling(time.Hour).Corrections(24*time.Hour), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 1, 0)
		buy(d, "ann", 4, 70*time.Minute)
		buy(d, "ann", 2, 20*time.Minute)
	})
	// Output:
	// ann Jan 1 09:00 to Jan 1 10:00 1
	// ann Jan 1 09:00 to Jan 1 10:00 3
	// ann Jan 1 10:00 to Jan 1 11:00 4
}

// There are only two keys, so each task sends two records an hour, however many purchases it reads.
func ExampleAggregateBy() {
	job := processor.NewJob("sizes")
	size := func(r purchase) string {
		if r.Value >= 1000 {
			return "large"
		}
		return "small"
	}
	sums, _ := processor.AggregateBy(processor.From(job, purchases), "by-size", codec.String, size, processor.Tumbling(time.Hour), addUp)
	showWindows(sums)

	run(job, func(d *processortest.Driver) {
		buy(d, "ann", 250, 0)
		buy(d, "bob", 9000, 0)
		buy(d, "eve", 100, time.Minute)
	})
	// Output:
	// large Jan 1 09:00 to Jan 1 10:00 9000
	// small Jan 1 09:00 to Jan 1 10:00 350
}
