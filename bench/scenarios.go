package main

import (
	"context"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

// A scenario is one experiment. Package report knows the names of the figures that it records.
type scenario struct {
	name, about string
	suite       string // a name that --only takes for several scenarios
	job         string // the folder of Lockstep's job
	sides       []string
	run         func(context.Context, *trial) error

	heap          string // of a JVM; the default is 512m for Kafka Streams, and 1g for Flink
	slow          bool   // --quick cuts Kafka Streams short
	scraped       bool   // the worker's pages are read during a backlog
	repeatsItself bool   // one call makes and saves all runs, which so share a warm-up
}

const (
	ledgerJob, flightsJob, screeningJob = "examples/ledger", "examples/flights", "examples/screening"
	variantJob, fanoutJob, bulkyJob     = "bench/jobs", "bench/fanout", "bench/bulky"
	salesJob, insertsJob, archiveJob    = "bench/sales", "bench/inserts", "examples/archive"
)

// Lockstep goes last: a broker's JVM needs warming too, and the other sides' runs are long enough to do that.
var (
	allSides = []string{report.Streams, report.Flink, report.FlinkRocksDB, report.Debezium, report.Handloop, report.Release, report.Lockstep}
	ledgers  = []string{report.Streams, report.Flink, report.Handloop, report.Release, report.Lockstep}
	onHeap   = []string{report.Streams, report.Flink, report.Lockstep}
	onDisk   = []string{report.Streams, report.FlinkRocksDB, report.Lockstep}
	callers  = []string{report.Flink, report.Lockstep}
	both     = []string{report.Streams, report.Lockstep}
	ours     = []string{report.Lockstep}
)

var scenarios = []scenario{
	{name: "backlog", about: "4M payments over 100,000 accounts", job: ledgerJob, sides: ledgers, run: backlogOf(4_000_000, 100_000, partitions)},
	{name: "delay", about: "delay against load", job: ledgerJob, sides: onHeap, run: delayCurve, repeatsItself: true},
	{name: "state", about: "10M payments over 10M accounts", job: ledgerJob, sides: onDisk, run: backlogOf(10_000_000, 10_000_000, partitions), heap: "2g", slow: true},
	{name: "skewed", about: "the same, with accounts skewed by Zipf's law", job: ledgerJob, sides: onDisk, run: skewedBacklog, heap: "2g", slow: true},
	{name: "flights", about: "4M flights, re-keyed and summed by day", job: flightsJob, sides: []string{report.Streams, report.Release, report.Lockstep}, run: flightsBacklog},
	{name: "folded", about: "the same flights, summed before the re-key", job: flightsJob, sides: ours, run: foldedFlights},
	{name: "foreign", about: "2M orders joined with 100,000 customers by a foreign key", job: salesJob, sides: both, run: foreignBacklog, heap: "1g"},
	{name: "whale", about: "a customer with 1M orders changes country", job: salesJob, sides: ours, run: whale},
	{name: "changes", about: "1.5M changes from PostgreSQL's log", job: "bench/capture", sides: []string{report.Debezium, report.Lockstep}, run: changeLog, heap: "256m"},
	{name: "calls", about: "a backlog through calls of 50 ms, some slow and some failing", job: screeningJob, sides: callers, run: callsBacklog},
	{name: "calldelay", about: "delay with such calls, at 1,000 a second", job: screeningJob, sides: callers, run: callsDelay},
	{name: "inserts", about: "10M payments into PostgreSQL, beside a COPY of their rows", job: insertsJob, sides: ours, run: insertsBacklog},
	{name: "archive", about: "10M payments into Parquet files, beside the ledger", job: archiveJob, sides: ours, run: archiveBacklog},

	{name: "failover", about: "kill -9 one of two workers, with one standby", job: ledgerJob, sides: both, run: failover},
	{name: "frozen", about: "freeze one of two workers, with one standby", job: ledgerJob, sides: ours, run: frozen},
	{name: "saturated", about: "two workers on saturated cores, for as long as --saturate", job: variantJob, sides: ours, run: saturated},
	{name: "restart", about: "kill -9 the only worker: with its disk, then without", job: ledgerJob, sides: both, run: restart},
	{name: "join", about: "a second worker joins", job: ledgerJob, sides: both, run: join, slow: true},
	{name: "stop", about: "SIGTERM one of two workers, with no standby", job: ledgerJob, sides: both, run: stopOne},
	{name: "growth", about: "a restore and a planned move, at ten times the state", job: ledgerJob, sides: ours, run: growth},

	{name: "restore", about: "a restore of 10M payments of state, beside a bare read of its changelog", job: ledgerJob, sides: ours, run: restore, repeatsItself: true},
	{name: "rescale", about: "12 partitions become 18, beside a restore of the same state", job: ledgerJob, sides: ours, run: rescale},
	{name: "partitions", about: "the backlog on 500 partitions", job: ledgerJob, sides: ours, run: backlogOf(4_000_000, 100_000, 500)},
	{name: "long", about: "backlogs of 2M and 20M", job: ledgerJob, sides: ours, run: longBacklog},
	{name: "keys", about: "100,000 and 1M accounts, as a yardstick for the next two", job: variantJob, sides: ours, run: pending("plain")},
	{name: "timers", about: "100,000 and 1M pending timers", job: variantJob, sides: ours, run: pending("timers")},
	{name: "windows", about: "100,000 and 1M open windows", job: variantJob, sides: ours, run: pending("windows")},
	{name: "sessions", about: "20,000 and 200,000 open sessions of one key", job: fanoutJob, sides: ours, run: tenfold(openSessions)},
	{name: "matches", about: "one record with 20,000 and 200,000 matches", job: fanoutJob, sides: ours, run: tenfold(manyMatches)},
	{name: "senders", about: "a re-key into windows, on 50 and 500 partitions", job: fanoutJob, sides: ours, run: tenfold(manySenders)},
	{name: "memory", about: "scans, queries and huge batches in 64 MiB", job: bulkyJob, sides: ours, run: tightMemory},
	{name: "narrow", about: "a backlog under quotas, and over a slow link", job: bulkyJob, sides: ours, run: narrow},
	{name: "cores", about: "heavy handlers on one core and on two", job: variantJob, sides: ours, run: cores},
	{name: "neighbours", about: "delay beside a slow handler and a hot partition", job: variantJob, sides: ours, run: neighbours},
	{name: "distance", about: "2 ms added to each round trip", job: ledgerJob, sides: ours, run: distance},
	{name: "commits", about: "what the commit rate costs the broker", job: ledgerJob, sides: ours, run: commitCost},
	{name: "idle", about: "an idle job, left alone and scraped", job: ledgerJob, sides: ours, run: idle},
	{name: "scraped", about: "the backlog, scraped once a second", job: ledgerJob, sides: ours, run: backlogOf(4_000_000, 100_000, partitions), scraped: true},
}
