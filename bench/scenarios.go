package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/bench/report"
)

// A scenario is one experiment. Package report knows the names of the figures that it records.
type scenario struct {
	name, about string
	job         string // the folder of Lockstep's job
	sides       []string
	run         func(context.Context, *trial) error

	slow          bool // --quick cuts Kafka Streams short
	scraped       bool // the worker's pages are read during a backlog
	repeatsItself bool // one call makes and saves all runs, which so share a warm-up
}

const ledgerJob, flightsJob, variantJob = "examples/ledger", "examples/flights", "bench/jobs"

// Lockstep goes last: a broker's JVM needs warming too, and the other sides' runs are long enough to do that.
var (
	allSides = []string{report.Streams, report.Handloop, report.Lockstep}
	both     = []string{report.Streams, report.Lockstep}
	ours     = []string{report.Lockstep}
)

var scenarios = []scenario{
	{name: "backlog", about: "4M payments over 100,000 accounts", job: ledgerJob, sides: allSides, run: backlogOf(4_000_000, 100_000, partitions)},
	{name: "state", about: "10M payments over 10M accounts", job: ledgerJob, sides: both, run: backlogOf(10_000_000, 10_000_000, partitions), slow: true},
}
