package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

func TestOnPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	for name, test := range map[string]func(*lab){
		"changes of every kind":             changesOfEveryKind,
		"common types":                      commonTypes,
		"an interrupted snapshot":           interruptedSnapshot,
		"a table added and taken off":       tableAddedAndTakenOff,
		"transactions stay whole":           transactionsStayWhole,
		"a large transaction is resumed":    largeTransactionIsResumed,
		"altered tables":                    alteredTables,
		"partitions":                        partitions,
		"a quiet source advances its slot":  quietSourceAdvances,
		"only commits are confirmed":        onlyCommitsAreConfirmed,
		"a slot that is lost or moved":      slotLostOrMoved,
		"a wait is logged":                  waitIsLogged,
		"topics that are changed":           topicsChanged,
		"tables and roles that cannot work": tablesAndRoles,
		"the plan":                          plan,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newLab(t, server))
		})
	}
}

const longText = `(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)`

func changesOfEveryKind(l *lab) {
	tables := []string{"plain", "whole", "keyless"}
	l.exec(`CREATE TABLE plain (id int PRIMARY KEY, n int, long text);
		CREATE TABLE whole (LIKE plain INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL; CREATE TABLE keyless (LIKE plain)`)
	each := func(sql string) {
		for _, table := range tables {
			l.exec(strings.ReplaceAll(sql, "@", table))
		}
		l.catchUp(tables...)
		l.requireEqual(tables...)
	}
	each(`INSERT INTO @ VALUES (1, 1, ` + longText + `), (2, NULL, '')`)
	each(`UPDATE @ SET n = 5; UPDATE @ SET id = 3 WHERE id = 1; DELETE FROM @ WHERE id = 2; INSERT INTO @ VALUES (4, 4, E'"\\\n\x01é');
		BEGIN; SAVEPOINT s; INSERT INTO @ VALUES (9); ROLLBACK TO s; COMMIT`)
	l.requireOps("plain", "[delete:2 insert:1 read:2 update:3]")
	l.requireOps("keyless", "[delete:1 insert:1 read:2 update:3]")
	for table, want := range map[string]bool{"plain": true, "whole": false, "keyless": false} {
		if got := strings.Contains(strings.Join(l.Values(l.topic(table)), ""), `"unchanged":["long"]`); got != want {
			l.t.Errorf("a change of %s leaves the long value out: %v", table, got)
		}
	}
	each(`TRUNCATE @; INSERT INTO @ VALUES (1)`)
	l.requireOps("plain", "[delete:2 insert:2 read:2 truncate:1 update:3]")

	l.exec(`INSERT INTO plain VALUES (2)`)
	if l.compare("plain", false) == nil {
		l.t.Error("the comparison misses a row")
	}
}

// stopAfter runs the source until so many commits have succeeded. The answer to the next is lost.
func (l *lab) stopAfter(commits int, tables ...string) {
	between := l.Proxy()
	held := between.Inject(proxy.Rule{Key: kmsg.EndTxn, Skip: commits, Count: proxy.Always, Action: proxy.HoldReply()})
	_, ended, stop := l.start([]kgo.Opt{kgo.Dialer(between.Dial)}, tables...)
	select {
	case <-held.Struck():
	case err := <-ended:
		l.t.Fatal(err)
	case <-l.Context().Done():
		l.t.Fatal("the source has not committed so often")
	}
	stop()
}

func interruptedSnapshot(l *lab) {
	const fill = `SELECT %s, 0, repeat('x', 1500) FROM generate_series(-1500, 1500) i`
	l.exec(`CREATE TABLE numbered (a int, b uuid, n int, pad text, PRIMARY KEY (b, a)); INSERT INTO numbered ` + fmt.Sprintf(fill, `i, md5((i % 3)::text)::uuid`) + `;
		CREATE TABLE named (a int, b text COLLATE "und-x-icu" PRIMARY KEY, n int, pad text); INSERT INTO named ` + fmt.Sprintf(fill, `i, 'é' || i`) + `;
		CREATE TABLE keyless (a int, b bool, n int, pad text); INSERT INTO keyless ` + fmt.Sprintf(fill, `i % 5, nullif(i % 2 = 0, true)`))
	var tables []string
	for _, table := range []string{"numbered", "named", "keyless"} {
		tables = append(tables, table)
		l.stopAfter(5, tables...)
		l.exec(strings.ReplaceAll(`UPDATE @ SET n = 1 WHERE ctid IN (SELECT ctid FROM @ ORDER BY md5(ctid::text) LIMIT 60);
			DELETE FROM @ WHERE ctid IN (SELECT ctid FROM @ ORDER BY md5(ctid::text) DESC LIMIT 60)`, "@", table))
		l.exec(map[string]string{
			"numbered": `UPDATE numbered SET a = a + 10000, b = md5((a % 2)::text)::uuid WHERE a % 50 = 0`,
			"named":    `UPDATE named SET b = upper(b) WHERE a % 50 = 0; INSERT INTO named SELECT i, i FROM generate_series(1, 50) i`,
			"keyless":  `INSERT INTO keyless SELECT DISTINCT * FROM keyless`,
		}[table])
		l.catchUp(tables...)
		l.requireEqual(table)
		snapshots := map[string]bool{}
		for _, r := range l.Read(l.topic(table)) {
			if c := decode(l.t, r); c.Op == postgres.Read {
				snapshots[c.LSN] = true
			}
		}
		if ops := l.ops(table); len(snapshots) != 2 || !strings.Contains(ops, "delete") || strings.Contains(ops, "truncate") {
			l.t.Errorf("%s was read from %d snapshots, with the records %s", table, len(snapshots), ops)
		}
	}
}

func tableAddedAndTakenOff(l *lab) {
	l.exec(`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)`)
	l.catchUp("a")
	l.exec(`INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)`)
	l.catchUp("a", "b")
	l.requireOps("a", "[insert:1]")
	l.requireOps("b", "[read:2]")
	l.exec(`DELETE FROM b WHERE id = 1`)
	l.catchUp("a")
	l.catchUp("b", "a")
	l.requireOps("b", "[read:3 truncate:1]")
	l.requireEqual("a", "b")
}

// commitsOf says in how many Kafka transactions each database transaction is. A marker leaves a gap between two offsets.
func (l *lab) commitsOf(table string) (counts []int) {
	var last *kgo.Record
	for _, r := range l.Read(l.topic(table)) {
		if last == nil || decode(l.t, last).XID != decode(l.t, r).XID {
			counts = append(counts, 1)
		} else if r.Offset > last.Offset+1 {
			counts[len(counts)-1]++
		}
		last = r
	}
	return counts
}

// With 16 MiB of memory, 2 MiB stay whole. These rows count 2 KiB each.
func (l *lab) insertRows(count int) {
	l.exec(fmt.Sprintf(`INSERT INTO t (pad) SELECT repeat('x', 1650) FROM generate_series(1, %d)`, count))
}

func transactionsStayWhole(l *lab) {
	l.exec(`CREATE TABLE t (id serial PRIMARY KEY, pad text)`)
	l.catchUp("t")
	for _, count := range []int{200, 1000, 1, 1000, 2500, 3} {
		l.insertRows(count)
	}
	l.catchUp("t")
	if got, want := l.commitsOf("t"), []int{1, 1, 1, 1, 3, 1}; !slices.Equal(got, want) {
		l.t.Errorf("the transactions took %d commits, want %d", got, want)
	}
	l.requireEqual("t")
}

func largeTransactionIsResumed(l *lab) {
	l.exec(`CREATE TABLE t (id serial PRIMARY KEY, pad text)`)
	l.catchUp("t")
	l.insertRows(4000)
	l.stopAfter(1, "t")
	if ops := l.ops("t"); ops == "[]" || ops == "[insert:4000]" {
		l.t.Fatalf("the source was not stopped inside the transaction: %s", ops)
	}
	l.catchUp("t")
	l.requireOps("t", "[insert:4000]")
	l.requireEqual("t")
}

func alteredTables(l *lab) {
	l.exec(`CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)`)
	l.catchUp("t")
	for _, step := range [][2]string{
		{`ALTER TABLE t ADD note text; UPDATE t SET note = 'x' WHERE id = 1`, "[read:2 update:1]"},
		{`CREATE INDEX ON t (n); CLUSTER t USING t_pkey`, "[read:2 update:1]"},
		{`ALTER TABLE t ADD size int DEFAULT 7`, "[read:4 update:1]"},
		{`ALTER TABLE t ALTER n TYPE int USING n * 2; ALTER TABLE t DROP size`, "[read:6 update:1]"},
		{`ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n); DELETE FROM t WHERE id = 1`, "[read:7 truncate:1 update:1]"},
		{`CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (5); DROP TABLE t; ALTER TABLE u RENAME TO t`, "[read:8 truncate:2 update:1]"},
		{`ALTER PUBLICATION ` + l.slot() + ` DROP TABLE t; UPDATE t SET id = 6`, "[read:9 truncate:3 update:1]"},
	} {
		l.exec(step[0])
		l.catchUp("t")
		l.requireOps("t", step[1])
		if err := l.compare("t", true); err != nil {
			l.t.Fatalf("after %s: %v", step[0], err)
		}
	}
	_, ended, _ := l.start(nil, "t")
	l.exec(`INSERT INTO t VALUES (7)`)
	l.eventually(func() error { return l.compare("t", true) })
	l.exec(`ALTER TABLE t ADD live text DEFAULT 'yes'`)
	l.eventually(func() error { return l.compare("t", true) })
	l.exec(`DROP TABLE t`)
	if err := kafkatest.Receive(l.t, "the source's end", ended); err == nil || !strings.Contains(err.Error(), "table t does not exist") {
		l.t.Errorf("got %v", err)
	}
}

func partitions(l *lab) {
	l.exec(`CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 1), (2, 2)`)
	l.catchUp("t")
	for _, step := range []struct {
		sql []string
		ops string
	}{
		{[]string{`CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)`, `UPDATE t SET id = 11 WHERE id = 1`}, "[delete:1 insert:1 read:2]"},
		{[]string{`TRUNCATE low`}, "[delete:1 insert:1 read:3 truncate:1]"},
		{[]string{`CREATE TABLE own (LIKE t); INSERT INTO own VALUES (21)`, `ALTER TABLE t ATTACH PARTITION own FOR VALUES FROM (20) TO (30)`}, "[delete:1 insert:1 read:5 truncate:2]"},
		// This partition comes and goes between two looks at the catalog.
		{[]string{`CREATE TABLE brief PARTITION OF t DEFAULT`, `INSERT INTO t VALUES (99)`, `DROP TABLE brief`}, "[delete:1 insert:2 read:7 truncate:3]"},
	} {
		for _, sql := range step.sql {
			l.exec(sql)
		}
		l.catchUp("t")
		l.requireOps("t", step.ops)
		l.requireEqual("t")
	}
	l.refuses("of which it is a partition", "t", "low")
}

func gauge(metrics *prometheus.Registry, name string) (float64, error) {
	families, err := metrics.Gather()
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue(), err
		}
	}
	return 0, errors.Join(err, errors.New("there is no "+name))
}

func (l *lab) logEnd() string { return l.db.Query(`SELECT pg_current_wal_insert_lsn()::text`)[0] }

func (l *lab) slotHasPassed(place string) error {
	if len(l.db.Query(`SELECT '' FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn >= $2::text::pg_lsn`, l.slot(), place)) == 0 {
		return errors.New("the slot has not passed " + place)
	}
	return nil
}

func quietSourceAdvances(l *lab) {
	l.exec(`CREATE TABLE quiet (id int PRIMARY KEY); CREATE TABLE busy (n int)`)
	l.catchUp("quiet")
	metrics, _, _ := l.start(nil, "quiet")
	l.exec(`INSERT INTO busy SELECT generate_series(1, 1000)`)
	end := l.logEnd()
	l.exec(`INSERT INTO busy VALUES (0)`)
	l.eventually(func() error { return l.slotHasPassed(end) })
	l.requireOps("quiet", "[]")

	mentions := string(must(os.ReadFile("../../deploy/alerts.yml"))) + string(must(os.ReadFile("../../docs/postgres-source.md")))
	for _, name := range regexp.MustCompile(`lockstep_source_\w+`).FindAllString(mentions, -1) {
		l.eventually(func() error {
			_, err := gauge(metrics, name)
			return err
		})
	}
}

func onlyCommitsAreConfirmed(l *lab) {
	l.exec(`CREATE TABLE t (id serial PRIMARY KEY, pad text)`)
	l.catchUp("t")
	between := l.Proxy()
	held := between.Inject(proxy.Rule{Key: kmsg.EndTxn, Count: proxy.Always, Action: proxy.HoldRequest()})
	l.insertRows(100)
	end := l.logEnd()
	metrics, _, _ := l.start([]kgo.Opt{kgo.Dialer(between.Dial)}, "t")
	kafkatest.Receive(l.t, "a commit", held.Struck())
	since := l.db.Query(`SELECT now()::text`)[0]
	l.eventually(func() error {
		lag, err := gauge(metrics, "lockstep_source_lag_bytes")
		replies := l.db.Query(`SELECT '' FROM pg_stat_replication WHERE application_name = $1 AND reply_time > $2::text::timestamptz AND sent_lsn >= $3::text::pg_lsn`, l.slot(), since, end)
		if err == nil && (lag < 100*1650 || len(replies) == 0) {
			err = fmt.Errorf("the lag is %v, and the source has sent %d replies", lag, len(replies))
		}
		return err
	})
	if l.slotHasPassed(end) == nil {
		l.t.Fatal("the slot has passed a transaction that Kafka has not committed")
	}
	held.Release()
	l.eventually(func() error { return l.slotHasPassed(end) })
	l.requireOps("t", "[insert:100]")
}

func slotLostOrMoved(l *lab) {
	l.exec(`CREATE TABLE t (id serial PRIMARY KEY, pad text)`)
	l.catchUp("t")
	l.insertRows(1)
	l.exec(`SELECT pg_replication_slot_advance('` + l.slot() + `', pg_current_wal_lsn())`)
	l.refuses("someone else has moved slot", "t")
	drop := `SELECT pg_drop_replication_slot('` + l.slot() + `')`
	l.exec(drop)
	l.refuses("was dropped", "t")
	l.exec(`SELECT pg_create_logical_replication_slot('` + l.slot() + `', 'pgoutput')`)
	l.refuses("someone else has moved slot", "t")
	l.requireOps("t", "[]")

	// The remedy, as the refusals give it.
	l.DeleteTopic(l.topic("source-position"))
	l.refuses("has no position for it", "t")
	l.exec(drop)
	l.catchUp("t")
	l.requireEqual("t")

	l.exec(`DROP PUBLICATION ` + l.slot())
	l.refuses("publication "+l.slot()+" was dropped", "t")
}

func waitIsLogged(l *lab) {
	l.exec(`CREATE TABLE items (id int PRIMARY KEY)`)
	l.catchUp("items")
	position := l.config.Job + "-source-position"
	_, end := l.Begin(position, kafkatest.Record("stranger", "never committed"))
	var log kafkatest.LogBuffer
	l.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	_, _, stop := l.start(nil, "items")
	defer stop()
	want := regexp.MustCompile(`a task is waiting.* for="an open transaction at offset \d+ of ` + position)
	l.eventually(func() error {
		if logged := log.String(); !want.MatchString(logged) {
			return fmt.Errorf("the log has %q", logged)
		}
		return nil
	})
	end(false)
	l.exec(`INSERT INTO items VALUES (1)`)
	l.eventually(func() error { return l.compare("items", false) })
}

func topicsChanged(l *lab) {
	l.exec(`CREATE TABLE t (id int PRIMARY KEY, long text); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1, repeat('x', 5000))`)
	l.CreateTopic(l.topic("u"), 1, "cleanup.policy=compact")
	l.refuses("cleanup.policy=compact", "u")
	l.CreateTopic(l.topic("t"), 3, "max.message.bytes=4000", "retention.ms=86400000")
	var logged bytes.Buffer
	l.config.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(&logged, l.t.Output()), nil))
	l.refuses("raise its max.message.bytes", "t")
	if warnings := strings.Count(logged.String(), "forgets old records"); warnings != 1 {
		l.t.Errorf("there are %d warnings of the retention, want 1", warnings)
	}
	l.exec(`UPDATE t SET long = ''`)
	l.catchUp("t")
	l.requireOps("t", "[read:1]")

	_, ended, _ := l.start(nil, "t")
	l.exec(`INSERT INTO t SELECT generate_series(2, 20)`)
	l.eventually(func() error { return l.compare("t", false) })
	if _, err := kadm.NewClient(l.Client).UpdatePartitions(l.Context(), 4, l.topic("t")); err != nil {
		l.t.Fatal(err)
	}
	l.eventually(func() error {
		l.exec(`UPDATE t SET long = '' WHERE id = 1`)
		select {
		case err := <-ended:
			if err == nil || !strings.Contains(err.Error(), "has 4 partitions and had 3") {
				l.t.Errorf("got %v", err)
			}
			return nil
		default:
			return errors.New("the source still runs")
		}
	})
	l.DeleteTopic(l.topic("t"))
	l.refuses("was deleted or re-created", "t")
}

func tablesAndRoles(l *lab) {
	l.exec(`CREATE TABLE t (id int PRIMARY KEY); CREATE UNLOGGED TABLE scratch (id int); CREATE VIEW v AS TABLE t; INSERT INTO t VALUES (1)`)
	l.refuses("table missing does not exist", "missing")
	l.refuses("unlogged", "scratch")
	l.refuses("it is a view", "v")

	role := l.slot()
	l.exec(`CREATE ROLE ` + role + ` LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA ` + l.db.Query(`SELECT current_schema()::text`)[0] + ` TO ` + role)
	address, err := url.Parse(l.db.URL)
	if err != nil {
		l.t.Fatal(err)
	}
	address.User = url.UserPassword(role, "wrong")
	l.options.URL = address.String()
	l.refuses("password authentication failed", "t")
	address.User = url.UserPassword(role, "secret")
	l.options.URL = address.String()

	// Each refusal's own words must get the source further.
	var remedies []string
	for err := l.try("t"); err != nil && len(remedies) < 4; err = l.try("t") {
		_, remedy, _ := strings.Cut(err.Error(), " run ")
		remedy, _, _ = strings.Cut(remedy, ", or on Amazon")
		l.exec(remedy)
		remedies = append(remedies, strings.Fields(remedy)[0])
	}
	if want := []string{"ALTER", "GRANT", "CREATE"}; !slices.Equal(remedies, want) {
		l.t.Errorf("the remedies were %q, want %q", remedies, want)
	}
	l.requireEqual("t")
}

func plan(l *lab) {
	l.exec(`CREATE TABLE t (n int)`)
	requirePlan := func(lines ...string) {
		l.t.Helper()
		var out bytes.Buffer
		err := beside.PrintPlans(l.Context(), &out, func(ctx context.Context) error { return l.source("t")(ctx, l.config) })
		for _, line := range lines {
			if !strings.Contains(fmt.Sprint(&out, err), line) {
				l.t.Errorf("the plan lacks %q: %v\n%s", line, err, &out)
			}
		}
	}
	for range 2 { // The first has changed nothing.
		requirePlan("TransactionalId", "to be created with cleanup.policy=delete", "CREATE PUBLICATION", "REPLICA IDENTITY FULL", "is to be created", "<nil>")
	}
	l.catchUp("t")
	requirePlan("following", "the position is", "<nil>")
	l.exec(`SELECT pg_drop_replication_slot('` + l.slot() + `')`)
	requirePlan("was dropped")
}

func TestAWrongWalLevelNamesItsRemedy(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	l := newLab(t, server)
	l.exec(`ALTER SYSTEM SET wal_level = replica`)
	server.Restart(t)
	l.refuses("wal_level is replica: run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL", "t")
}

func TestMistakesAreRefusedBeforeAnythingIsContacted(t *testing.T) {
	table := postgres.NewTable[string, postgres.Row]
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	at, cluster := "postgres://"+silent.Addr().String()+"/db", kafkatest.Start(t)
	for want, source := range map[string]func(context.Context, processor.Config) error{
		"it has no table":     postgres.Source(postgres.Options{URL: at}),
		"cannot name a topic": postgres.Source(postgres.Options{URL: at}, table("a", "no spaces")),
		"is used twice":       postgres.Source(postgres.Options{URL: at}, table("a", "t"), table("b", "t")),
		"Partitions is -1":    postgres.Source(postgres.Options{URL: at, Partitions: -1}, table("a", "t")),
		"cannot be parsed":    postgres.Source(postgres.Options{URL: "postgres://u:hunter2@127.0.0.1:port/db"}, table("a", "t")),
	} {
		err := source(cluster.Context(), processor.Config{Job: cluster.Name("job"), Brokers: cluster.Brokers})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
