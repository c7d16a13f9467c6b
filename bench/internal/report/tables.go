package report

import "fmt"

// Loads are the levels of the delay curve, in payments a second.
var Loads = []int{200, 2_000, 10_000, 50_000}

// CommitIntervals are the values of --commit-interval whose cost is measured.
var CommitIntervals = []string{"2ms", "10ms", "50ms", "250ms"}

func tables() []table {
	return []table{speed(), againstFlink(), handloop(), release(), foreignJoin(), whale(), calls(), callsAgainstFlink(), changes(), sinks(), curve(), recovery(), silence(), restore(), rescale(), growth(), fanout(), memory(), narrow(), isolation(), commits(), quiet()}
}

// more compares with Kafka Streams a figure that should be large.
func more(label, scenario, name, unit string, target float64) row {
	return row{label: label, unit: unit, base: figure{scenario, Streams, name}, ours: figure{scenario, Lockstep, name}, least: target}
}

// less compares with Kafka Streams a figure that should be small.
func less(label, scenario, name, unit string, target float64) row {
	r := more(label, scenario, name, unit, target)
	r.gain = true
	return r
}

// against makes rows compare with another side.
func against(side string, rows []row) []row {
	for i := range rows {
		rows[i].base.side = side
	}
	return rows
}

// change compares a figure of Lockstep's in two cases of one scenario.
func change(label, scenario, from, to, name, unit string) row {
	return row{label: label, unit: unit, base: figure{scenario, Lockstep, from + "/" + name}, ours: figure{scenario, Lockstep, to + "/" + name}}
}

// againstBacklog compares a figure of Lockstep's with that of the plain backlog.
func againstBacklog(label, scenario, name, unit string) row {
	return row{label: label, unit: unit, base: figure{"backlog", Lockstep, name}, ours: figure{scenario, Lockstep, name}}
}

// alone shows a figure of Lockstep's.
func alone(label, scenario, name, unit string, below float64) row {
	return row{label: label, unit: unit, ours: figure{scenario, Lockstep, name}, below: below}
}

func speed() table {
	return table{"Speed", "Kafka Streams", "Lockstep", []row{
		more("Backlog of 4M payments, 100,000 accounts", "backlog", "rate", "/s", 4.5),
		less("Processor time per record, same run", "backlog", "cpu", "µs", 5),
		less("Peak resident memory, same run", "backlog", "memory", "MB", 2),
		less("Delay at 2,000 a second, p50", "delay", "2000/p50", "ms", 2),
		less("Delay at 2,000 a second, p99", "delay", "2000/p99", "ms", 2),
		less("Processor use, same run", "delay", "2000/core", "% of a core", 1),
		more("10M payments over 10M accounts", "state", "rate", "/s", 3.5),
		less("Peak resident memory, same run", "state", "memory", "MB", 0),
		more("The same, with accounts skewed by Zipf's law", "skewed", "rate", "/s", 0),
		less("Peak resident memory, same run", "skewed", "memory", "MB", 0),
		more("Re-key and windowed aggregate, 4M flights", "flights", "rate", "/s", 4),
		less("Processor time per record, same run", "flights", "cpu", "µs", 0),
		{
			label: "The same, where Lockstep folds before the re-key", unit: "/s",
			base: figure{"flights", Streams, "rate"}, ours: figure{"folded", Lockstep, "rate"}, least: 4,
		},
	}}
}

func againstFlink() table {
	onHeap := []row{
		more("Backlog of 4M payments, 100,000 accounts", "backlog", "rate", "/s", 0),
		less("Processor time per record, same run", "backlog", "cpu", "µs", 0),
		less("Peak resident memory, same run", "backlog", "memory", "MB", 0),
		less("Delay at 2,000 a second, p50", "delay", "2000/p50", "ms", 0),
		less("Delay at 2,000 a second, p99", "delay", "2000/p99", "ms", 0),
		less("Processor use, same run", "delay", "2000/core", "% of a core", 0),
	}
	onDisk := []row{
		more("10M payments over 10M accounts, on RocksDB", "state", "rate", "/s", 3.5),
		less("Peak resident memory, same run", "state", "memory", "MB", 0),
		more("The same, with accounts skewed by Zipf's law", "skewed", "rate", "/s", 0),
		less("Peak resident memory, same run", "skewed", "memory", "MB", 0),
	}
	return table{"The ledger, against Flink", "Flink", "Lockstep", append(against(Flink, onHeap), against(FlinkRocksDB, onDisk)...)}
}

func handloop() table {
	rows := []row{
		more("Backlog of 4M payments, 100,000 accounts", "backlog", "rate", "/s", 1),
		less("Processor time per record", "backlog", "cpu", "µs", 0),
		less("Peak resident memory", "backlog", "memory", "MB", 0),
	}
	return table{"Against a loop written by hand", "Hand loop", "Lockstep", against(Handloop, rows)}
}

func release() table {
	rows := []row{
		more("Backlog of 4M payments, 100,000 accounts", "backlog", "rate", "/s", 0.95),
		less("Processor time per record, same run", "backlog", "cpu", "µs", 0),
		more("Re-key and windowed aggregate, 4M flights", "flights", "rate", "/s", 0.95),
		less("Processor time per record, same run", "flights", "cpu", "µs", 0),
	}
	return table{"Against the last release", "Release", "This build", against(Release, rows)}
}

func foreignJoin() table {
	return table{"A join by a foreign key", "Kafka Streams", "Lockstep", []row{
		more("2M orders with 100,000 customers", "foreign", "rate", "/s", 3),
		less("Processor time per order, same run", "foreign", "cpu", "µs", 0),
		less("Peak resident memory, same run", "foreign", "memory", "MB", 0),
	}}
}

func changes() table {
	rows := []row{
		more("A log of 1.5M changes, ten to a transaction", "changes", "rate", "/s", 2),
		less("Processor time per change, same run", "changes", "cpu", "µs", 0),
		less("Peak resident memory, same run", "changes", "memory", "MB", 4),
	}
	return table{"From PostgreSQL to Kafka", "Debezium", "Lockstep", against(Debezium, rows)}
}

func whale() table {
	return table{title: "A customer with 1M orders changes country", ours: "Lockstep", rows: []row{
		alone("Until all its orders have followed", "whale", "seconds", "s", 0),
		alone("Peak resident memory, under the default budget", "whale", "memory", "MB", 268),
		alone("Delay of other orders meanwhile, p50", "whale", "p50", "ms", 0),
		alone("Their longest delay", "whale", "longest", "ms", 0),
		alone("The longest time in which none came", "whale", "gap", "ms", 0),
	}}
}

func calls() table {
	return table{"Slow calls", "Limit", "Lockstep", []row{
		{label: "A backlog, on 4 partitions with 64 in flight each", unit: "/s", base: figure{"calls", Lockstep, "limit"}, ours: figure{"calls", Lockstep, "rate"}, least: 0.8},
		alone("Peak resident memory, same run", "calls", "memory", "MB", 268),
		alone("The ledger's delay at 1,000 a second, p50", "calldelay", "ledger/p50", "ms", 0),
		alone("What screening adds to that, beside the call's 50 ms", "calldelay", "added", "ms", 15),
	}}
}

func callsAgainstFlink() table {
	rows := []row{
		more("A backlog, on 4 partitions with 64 in flight each", "calls", "rate", "/s", 0),
		less("Processor time per record, same run", "calls", "cpu", "µs", 0),
		less("Peak resident memory, same run", "calls", "memory", "MB", 0),
		less("Delay at 1,000 a second, p50", "calldelay", "screening/p50", "ms", 0),
		less("Delay at 1,000 a second, p99", "calldelay", "screening/p99", "ms", 0),
	}
	return table{"Slow calls, against Flink", "Flink", "Lockstep", against(Flink, rows)}
}

func sinks() table {
	return table{"Sinks", "Yardstick", "Sink", []row{
		{label: "10M payments into PostgreSQL, against one `COPY` of their rows", unit: "/s", base: figure{"inserts", Lockstep, "copy/rate"}, ours: figure{"inserts", Lockstep, "rate"}, least: 0.5},
		alone("The worker's processor time per record, same run", "inserts", "cpu", "µs", 0),
		alone("Its peak resident memory", "inserts", "memory", "MB", 268),
		{label: "10M payments into Parquet files, against the ledger", unit: "/s", base: figure{"archive", Lockstep, "ledger/whole"}, ours: figure{"archive", Lockstep, "whole"}, least: 0.5},
		alone("The worker's processor time per record, same run", "archive", "cpu", "µs", 0),
		alone("Its peak resident memory", "archive", "memory", "MB", 268),
	}}
}

func fanout() table {
	t := table{title: "Ten times the sessions, matches or partitions", base: "Smaller", ours: "Larger"}
	for _, c := range [][2]string{
		{"sessions", "20,000 and 200,000 open sessions of one key"}, {"matches", "One record with 20,000 and 200,000 matches"},
		{"senders", "Windows behind a re-key, on 50 and 500 partitions"},
	} {
		for _, f := range [][3]string{{"cpu", "processor time", "s"}, {"written", "written to Kafka", "MB"}} {
			r := change(c[1]+": "+f[1], c[0], "small", "large", f[0], f[2])
			r.most = 12
			t.rows = append(t.rows, r)
		}
	}
	return t
}

func memory() table {
	t := table{title: "Peak memory under --memory 64MiB", base: "1.5 budgets and an idle worker", ours: "Lockstep"}
	for _, c := range [][2]string{
		{"scan", "`Table.All` over 600 values of 500 KB"}, {"queries", "64 range queries at once, over such values"},
		{"unpack", "16 partitions of zstd batches that unpack to 30 MB"},
	} {
		r := change(c[1], "memory", "allowed", c[0], "memory", "MB")
		r.most = 1
		t.rows = append(t.rows, r)
	}
	return t
}

func narrow() table {
	t := table{title: "Quotas and slow links", base: "Allowed", ours: "Lockstep"}
	for _, c := range [][2]string{
		{"producer_byte_rate", "A quota on writes"}, {"consumer_byte_rate", "A quota on reads"}, {"link", "A slow link, with batches of 1 MB"},
	} {
		flow := row{label: c[1], unit: "KB/s", base: figure{"narrow", Lockstep, c[0] + "/allowed"}, ours: figure{"narrow", Lockstep, c[0] + "/rate"}, least: 0.8}
		t.rows = append(t.rows, flow, alone("Aborts, same run", "narrow", c[0]+"/aborts", "", 1))
	}
	return t
}

func curve() table {
	t := table{title: "Delay against load", base: "Kafka Streams", ours: "Lockstep"}
	for _, load := range Loads {
		for _, name := range []string{"p50", "p99"} {
			t.rows = append(t.rows, less(number(float64(load))+" a second, "+name, "delay", fmt.Sprint(load, "/", name), "ms", 0))
		}
	}
	return t
}

func recovery() table {
	return table{"Recovery and rebalancing: the longest wait of any payment", "Kafka Streams", "Lockstep", []row{
		less("kill -9 one of two workers, one standby", "failover", "kill/wait", "s", 10),
		less("kill -9 the only worker, restart on its disk", "restart", "disk/wait", "s", 10),
		less("The same, disk lost", "restart", "lost/wait", "s", 5),
		less("A second worker joins", "join", "join/wait", "s", 5),
		less("Time until balanced", "join", "join/settled", "s", 20),
		alone("Aborts during the join", "join", "join/aborts", "", 1),
		less("SIGTERM one of two, no standby", "stop", "stop/wait", "s", 10),
		alone("Aborts during the stop", "stop", "stop/aborts", "", 1),
	}}
}

func restore() table {
	return table{"A restore from a lost disk", "Bare read", "Lockstep", []row{
		{label: "10M payments of state: the longest wait, against a read of the changelog", unit: "s", base: figure{"restore", Lockstep, "read"}, ours: figure{"restore", Lockstep, "lost/wait"}, most: 2},
		alone("Records in the changelog", "restore", "records", "", 0),
		alone("Peak resident memory, same run", "restore", "memory", "MB", 0),
	}}
}

func rescale() table {
	t := table{"A rescale from 12 partitions to 18", "Restore", "Rescale", nil}
	for _, size := range [][2]string{{"small", "1M"}, {"large", "10M"}} {
		restored, rescaled := figure{"rescale", Lockstep, size[0] + "/lost/wait"}, figure{"rescale", Lockstep, size[0] + "/took"}
		t.rows = append(t.rows, row{label: size[1] + " payments of state", unit: "s", base: restored, ours: rescaled, most: 3},
			alone("Peak resident memory, same run", "rescale", size[0]+"/memory", "MB", 268))
	}
	return t
}

func silence() table {
	return table{title: "Silent and busy workers", ours: "Lockstep", rows: []row{
		alone("One of two workers frozen, one standby: the longest wait of any payment", "frozen", "freeze/wait", "s", 2.5),
		alone("Workers removed, same run", "frozen", "freeze/removed", "", 2),
		alone("Saturated cores: workers removed", "saturated", "removed", "", 1),
		alone("Rounds held to look for one, same run", "saturated", "suspected", "", 0),
		alone("Its length", "saturated", "minutes", "min", 0),
		alone("The cores' idle time in it", "saturated", "idle", "%", 0),
	}}
}

func growth() table {
	t := table{"Growth", "Smaller", "Larger", []row{
		againstBacklog("12 and 500 partitions: processor time per record", "partitions", "cpu", "µs"),
		againstBacklog("12 and 500 partitions: throughput", "partitions", "rate", "/s"),
		againstBacklog("12 and 500 partitions: peak memory", "partitions", "memory", "MB"),
		change("1M and 10M payments of state: pause of a planned move", "growth", "small/join", "large/join", "wait", "s"),
		change("1M and 10M payments of state: time until balanced", "growth", "small/join", "large/join", "settled", "s"),
		change("1M and 10M payments of state: wait for a restore", "growth", "small/lost", "large/lost", "wait", "s"),
	}}
	for _, c := range [][2]string{
		{"long", "Backlogs of 2M and 20M"}, {"keys", "100,000 and 1M accounts, with no timer or window"},
		{"timers", "100,000 and 1M pending timers"}, {"windows", "100,000 and 1M open windows"},
	} {
		cost := change(c[1]+": processor time per record", c[0], "small", "large", "cpu", "µs")
		cost.most = 1.2 // the same, but for noise
		t.rows = append(t.rows, cost, change(c[1]+": peak memory", c[0], "small", "large", "memory", "MB"))
	}
	return t
}

func isolation() table {
	return table{"Neighbours, cores and distance", "Without", "With", []row{
		change("A slow handler: other partitions' p50", "neighbours", "plain", "slow", "p50", "ms"),
		change("A slow handler: other partitions' p99", "neighbours", "plain", "slow", "p99", "ms"),
		change("A hot partition: other partitions' p50", "neighbours", "plain", "hot", "p50", "ms"),
		change("A hot partition: other partitions' p99", "neighbours", "plain", "hot", "p99", "ms"),
		change("A second core, for heavy handlers", "cores", "1", "2", "rate", "/s"),
		change("2 ms more per round trip: throughput", "distance", "0s", "2ms", "rate", "/s"),
		change("2 ms more per round trip: p50", "distance", "0s", "2ms", "p50", "ms"),
		change("2 ms more per round trip: p99", "distance", "0s", "2ms", "p99", "ms"),
		change("Three pages read each second: an idle worker", "idle", "idle", "scraped", "core", "% of a core"),
		againstBacklog("Three pages read each second: throughput", "scraped", "rate", "/s"),
		againstBacklog("Three pages read each second: processor time per record", "scraped", "cpu", "µs"),
	}}
}

func commits() table {
	t := table{title: "The commit interval, at 2,000 payments a second", base: "Default (10ms)", ours: "Changed"}
	for _, f := range [][3]string{{"broker", "the broker's processor use", "% of a core"}, {"commits", "commits", "/s"}, {"p50", "p50", "ms"}} {
		for _, interval := range CommitIntervals {
			if interval != "10ms" {
				t.rows = append(t.rows, change(interval+": "+f[1], "commits", "10ms", interval, f[0], f[2]))
			}
		}
	}
	return t
}

func quiet() table {
	return table{"An idle job", "", "Lockstep", []row{
		alone("Processor use", "idle", "idle/core", "% of a core", 1),
		alone("Records and markers written to Kafka", "idle", "idle/written", "", 1),
		alone("Transactions", "idle", "idle/commits", "", 1),
	}}
}
