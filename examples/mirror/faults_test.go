package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
)

// keyColumns are those of pgbench's tables. Its history has no key, and is told apart here by its time.
var keyColumns = map[string]string{"pgbench_accounts": "aid", "pgbench_branches": "bid", "pgbench_tellers": "tid", "pgbench_history": "mtime"}

func pgbench(ctx context.Context, db *pgtest.Database, args ...string) *exec.Cmd {
	url, schema, _ := strings.Cut(db.URL, "&search_path=") // libpq takes no such parameter.
	cmd := exec.CommandContext(ctx, "pgbench", append(args, url)...)
	cmd.Env = append(os.Environ(), "PGOPTIONS=-c search_path="+schema)
	return cmd
}

func TestEachChangeArrivesOnceThroughFaults(t *testing.T) {
	server := pgtest.Start(t)
	program := kafkatest.BuildAsReleased(t, ".")
	cluster := kafkatest.Own(t)
	p := pair{t, server.Database(t), server.Database(t), cluster.Name("mirror"), []string{"pgbench_branches", "pgbench_history", "pgbench_accounts", "pgbench_tellers"}}
	for db, steps := range map[*pgtest.Database]string{p.source: "dtGp", p.target: "dtp"} {
		if out, err := pgbench(t.Context(), db, "--initialize", "--init-steps", steps).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	p.exec(p.source, `SELECT pg_create_logical_replication_slot('judge', 'test_decoding')`)
	writing, stopWriting := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stopWriting()
	writer.Go(func() {
		for loop.Sleep(writing, 100*time.Millisecond) { // It ends with each restart of the server.
			_ = pgbench(writing, p.source, "--no-vacuum", "--client", "2", "--rate", "100", "--time", "600").Run()
		}
	})

	// Each worker has a proxy of its own, which shows who commits.
	type worker struct {
		*kafkatest.Worker
		*proxy.Proxy
	}
	start := func(rules ...proxy.Rule) (w worker, faults []*proxy.Fault) {
		w.Proxy = cluster.Proxy()
		for _, rule := range rules {
			faults = append(faults, w.Inject(rule))
		}
		w.Worker = cluster.Worker(program, p.flags("--brokers", w.Addr(), "--memory", "32MiB", "--session-timeout", "6s")...)
		return w, faults
	}
	flows := func() {
		t.Helper()
		latest := `SELECT coalesce(max(mtime), 'epoch')::text FROM pgbench_history`
		from := p.source.Query(latest)[0]
		kafkatest.Eventually(t, kafkatest.Timeout, func() error {
			if landed := p.target.Query(latest)[0]; landed <= from {
				return fmt.Errorf("the target is at %s, and not past %s", landed, from)
			}
			return nil
		})
	}

	t.Log("a worker is killed in the snapshot, with a commit whose answer it never gets")
	first, faults := start(proxy.Rule{Key: kmsg.EndTxn, Skip: 25, Action: proxy.HoldReply()})
	kafkatest.Receive(t, "a commit of the snapshot", faults[0].Struck())
	first.Kill()

	t.Log("the next is frozen in the snapshot, with a transaction open, and wakes when another has gone on")
	second, faults := start(proxy.Rule{Key: kmsg.EndTxn, Skip: 25, Action: proxy.HoldRequest()})
	kafkatest.Receive(t, "a commit of the resumed snapshot", faults[0].Struck())
	second.Freeze()
	third, _ := start()
	third.AwaitLog(`read a table.*pgbench_tellers`)
	faults[0].Release()
	second.Thaw()
	flows()

	t.Log("PostgreSQL crashes, and then the broker")
	server.Restart(t)
	flows()
	cluster.Restart(second.Worker, third.Worker)
	flows()

	t.Log("the owner is frozen in the stream, and wakes to a slot that has moved on; then its successor is killed")
	owner, other := second, third
	secondCommits, thirdCommits := second.Inject(proxy.Rule{Key: kmsg.EndTxn, Skip: 3}), third.Inject(proxy.Rule{Key: kmsg.EndTxn, Skip: 3})
	select {
	case <-secondCommits.Struck():
	case <-thirdCommits.Struck():
		owner, other = third, second
	case <-cluster.Context().Done():
		t.Fatal("no worker commits")
	}
	owner.Freeze()
	flows()
	owner.Thaw()
	flows()
	other.Kill()
	flows()

	stopWriting()
	writer.Wait()
	owner.Terminate()
	if woken, last := owner.Wait(), cluster.Worker(program, p.flags("--until-end")...).Wait(); woken != 0 || last != 0 {
		t.Fatalf("the workers exited with %d and %d", woken, last)
	}
	if err := p.compare(); err != nil {
		t.Error(err)
	}
	for _, table := range p.tables {
		requireEachChangeOnce(t, p, table, cluster.Values(p.job+"-"+table))
	}
}

// An event is a change as PostgreSQL's own plug-in reports it, or a record.
type event struct {
	op, key string
	xid     uint32
	lsn     uint64 // where its transaction's commit ends, or where a snapshot was taken
}

func requireEachChangeOnce(t *testing.T, p pair, table string, values []string) {
	logged, records := loggedChanges(p, table), recordsOf(t, table, values)
	keys := p.source.Query(fmt.Sprintf("SELECT %s::text FROM %s", keyColumns[table], table))
	if err := judge(keys, logged, records); err != nil {
		t.Errorf("%s: %v", table, err)
	}
	snapshots := map[uint64]bool{}
	for _, r := range records {
		if r.op == "read" {
			snapshots[r.lsn] = true
		}
	}
	reads := len(snapshots)
	t.Logf("%s: %d changes in the log, %d records, %d snapshots", table, len(logged), len(records), reads)
	if table != "pgbench_accounts" {
		return
	}
	if reads < 3 {
		t.Errorf("the snapshot was to be interrupted twice, and has %d parts", reads)
	}
	last := len(records) - 1
	for fault, damaged := range map[string][]event{
		"a lost change": records[:last], "a repeated change": append(slices.Clip(records), records[last]),
		"a lost row": records[1:], "a row that is read twice": append(records[:1:1], records...),
	} {
		if judge(keys, logged, damaged) == nil {
			t.Errorf("the judge misses %s", fault)
		}
	}
}

// judge requires, for each key, at most one read of each row, and then exactly the changes that the log has after that snapshot.
func judge(keys []string, logged, records []event) error {
	want, got := map[string][]event{}, map[string][]event{}
	for _, e := range logged {
		want[e.key] = append(want[e.key], e)
	}
	for _, r := range records {
		got[r.key] = append(got[r.key], r)
	}
	rows := map[string]int{} // The history is told apart by its times, and two clients may have the same.
	for _, key := range keys {
		rows[key]++
	}
	if len(got) != len(rows) {
		return fmt.Errorf("the topic has %d keys, and the table %d", len(got), len(rows))
	}
	for key, count := range rows {
		changes, written := want[key], got[key]
		if len(written) == 0 || written[0].op == "update" {
			return errors.New("nothing brings the row " + key)
		}
		for ; count > 0 && len(written) > 0 && written[0].op == "read"; count-- {
			read := written[0]
			changes, written = slices.DeleteFunc(slices.Clone(changes), func(e event) bool { return e.lsn <= read.lsn }), written[1:]
		}
		if !slices.EqualFunc(changes, written, func(a, b event) bool { return a.op == b.op && a.xid == b.xid }) {
			return fmt.Errorf("the row %s has the changes %.20v, and the records %.20v", key, changes, got[key])
		}
	}
	return nil
}

func loggedChanges(p pair, table string) (events []event) {
	schema := p.source.Query("SELECT current_schema()::text")[0]
	pattern := regexp.MustCompile(`^(\d+) (\d+) table ` + schema + `\.` + table + `: (\w+):.* ` + keyColumns[table] + `\[[a-z ]+\]:(?:'([^']*)'|(\d+))`)
	for _, line := range p.source.Query(`WITH log AS (
			SELECT *, max(lsn) OVER (PARTITION BY xid::text) AS committed FROM pg_logical_slot_peek_changes('judge', NULL, NULL) WITH ORDINALITY)
		SELECT concat_ws(' ', xid, committed - '0/0', data) FROM log WHERE starts_with(data, $1) ORDER BY ordinality`, "table "+schema+"."+table) {
		match := pattern.FindStringSubmatch(line)
		if match == nil {
			p.t.Fatalf("the log has %q", line)
		}
		e := event{op: strings.ToLower(match[3]), key: match[4] + match[5]}
		_, _ = fmt.Sscan(match[1]+" "+match[2], &e.xid, &e.lsn)
		events = append(events, e)
	}
	return events
}

func recordsOf(t *testing.T, table string, values []string) (events []event) {
	for _, value := range values {
		var v struct {
			Op, LSN string
			XID     uint32
			Row     map[string]json.RawMessage
		}
		var high, low uint64
		err := json.Unmarshal([]byte(value), &v)
		if _, scanning := fmt.Sscanf(v.LSN, "%X/%X", &high, &low); err != nil || scanning != nil {
			t.Fatalf("the topic has %s", value)
		}
		events = append(events, event{op: v.Op, key: strings.Trim(string(v.Row[keyColumns[table]]), `"`), xid: v.XID, lsn: high<<32 | low})
	}
	return events
}
