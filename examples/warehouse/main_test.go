package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestARepeatedPaymentPassesOnceADay(t *testing.T) {
	d := processortest.New(t, warehouse(), processortest.Options{DeadLetterErrors: true, Seed: 1})
	first, second := Payment{ID: "p-1", Cents: 125}, Payment{ID: "p-2", Cents: 125}
	for _, p := range []Payment{first, second, first, {Cents: 1}} {
		processortest.Send(d, payments(*input), "alice", p)
	}
	d.Advance(25 * time.Hour)
	processortest.Send(d, payments(*input), "alice", second)
	if got, want := processortest.Values(d, payments(*output)), []Payment{first, second, second}; !slices.Equal(got, want) {
		t.Errorf("passed %v, want %v", got, want)
	}
	if letters := d.DeadLetters(); len(letters) != 1 {
		t.Errorf("the dead letters are %v, want the payment without an id", letters)
	}
}

// till sends each payment twice, and remembers what the table must hold.
type till struct {
	*kafkatest.Cluster
	*pgtest.Database
	t        *testing.T
	topic    string
	rows     []string
	refusals int // payments whose note no text column takes
}

var notes = []string{"", `O'Brien's "tip"'); DROP TABLE payments; --`, "<b>&amp;</b> $1 \\ \x1b[2J\n", "nul\x00"}

func (w *till) pay(count int) {
	var records []*kgo.Record
	for range count {
		n := len(w.rows) + w.refusals
		p, account := Payment{ID: fmt.Sprint("p-", n), Cents: int64(n), Note: notes[n%3]}, fmt.Sprint("account-", n%17)
		if n%500 == 499 {
			p.Note = notes[3]
			w.refusals++
		} else {
			w.rows = append(w.rows, fmt.Sprintf("%s|%s|%d|%s", p.ID, account, p.Cents, p.Note))
		}
		value, err := json.Marshal(p)
		if err != nil {
			w.t.Fatal(err)
		}
		records = append(records, kafkatest.Record(account, string(value)), kafkatest.Record(account, string(value)))
	}
	w.Produce(w.topic, records...)
}

func (w *till) settled() error {
	got := w.Query(`SELECT concat_ws('|', id, account, cents, note) FROM payments ORDER BY cents`)
	if letters := w.Query(`SELECT error FROM lockstep_dead_letters`); len(got) != len(w.rows) || len(letters) != w.refusals {
		return fmt.Errorf("%d rows and %d dead letters, want %d and %d", len(got), len(letters), len(w.rows), w.refusals)
	}
	if !slices.Equal(got, w.rows) {
		return fmt.Errorf("the rows (-want +got):\n%s", cmp.Diff(w.rows, got))
	}
	return nil
}

func (w *till) await() {
	w.t.Helper()
	kafkatest.Eventually(w.t, kafkatest.Timeout, w.settled)
}

// midTransaction strikes while every worker's sink is inside a transaction whose offset is written.
func (w *till) midTransaction(strike func()) {
	w.t.Helper()
	blocker := w.Connect()
	if _, err := blocker.Exec(w.t.Context(), "BEGIN; LOCK TABLE payments IN SHARE MODE"); err != nil {
		w.t.Fatal(err)
	}
	w.pay(500)
	kafkatest.Eventually(w.t, kafkatest.Timeout, func() error {
		if waiting := w.Query(`SELECT query FROM pg_stat_activity WHERE wait_event = 'relation' AND backend_xid IS NOT NULL`); len(waiting) < partitions {
			return fmt.Errorf("%d partitions are being written", len(waiting))
		}
		return nil
	})
	strike()
	blocker.Close(w.t.Context())
}

const partitions = 4

func TestTheSinkHasAJobsPlanMetricsProbesAndFailover(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t)
	w := &till{Cluster: c, Database: pgtest.Start(t).Database(t), t: t, topic: c.Topic("payments", partitions)}
	job, between := c.Name("warehouse"), c.Topic("distinct", partitions)
	group := job + ":postgres:" + between
	start := func(more ...string) *kafkatest.Worker {
		// No session runs out within this test, so a failover cannot be waiting for that.
		return c.Worker(kafkatest.Build(t, "."), append(more, "--job", job, "--input", w.topic, "--output", between, "--database", w.URL, "--session-timeout", "5m")...)
	}
	plan := start("--plan")
	if code := plan.Wait(); code != 0 || !strings.Contains(plan.Log(), group) || !strings.Contains(plan.Log(), "0 of 4 partitions have an offset") {
		t.Errorf("--plan exited with %d, or left out the sink:\n%s", code, plan.Log())
	}
	if tables := w.Query(`SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`); len(tables) > 0 {
		t.Errorf("--plan created %q", tables)
	}

	a := start()
	a.AwaitLog("msg=landing")
	w.pay(100)
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		ready, _ := a.Get("/readyz")
		if landed := a.Metric("lockstep_records_out_total", "job_name="+group); landed != 100 || ready != http.StatusOK {
			return fmt.Errorf("the sink counts %v records, and /readyz answers %d", landed, ready)
		}
		return nil
	})
	// The job and the sink are two groups, and in each a worker watches its peers only once it has joined.
	b := start()
	b.AwaitLog("msg=landing")
	b.AwaitLog("msg=running")
	a.Kill()
	w.pay(100)
	w.await()
}

func TestEachPaymentLandsOnceThroughKillsFreezesAndARestart(t *testing.T) {
	t.Parallel()
	server, c := pgtest.Start(t), kafkatest.Start(t)
	w := &till{Cluster: c, Database: server.Database(t), t: t, topic: c.Topic("payments", partitions)}
	job, between, session := c.Name("warehouse"), c.Topic("distinct", partitions), "6s" // the least that Kafka allows
	if c.Embedded {
		session = "3s"
	}
	t.Cleanup(func() { _, _ = c.Admin.DeleteGroup(context.Background(), job+":postgres:"+between) })
	executable := kafkatest.Build(t, ".")
	start := func(more ...string) *kafkatest.Worker {
		return c.Worker(executable, append(more, "--job", job, "--input", w.topic, "--output", between, "--database", w.URL, "--on-error", "dlq", "--session-timeout", session)...)
	}
	runToEnd := func() {
		t.Helper()
		if code := start("--until-end").Wait(); code != 0 {
			t.Fatalf("the job exited with %d", code)
		} else if err := w.settled(); err != nil {
			t.Fatal(err)
		}
	}
	w.pay(500)
	runToEnd()

	a, b := start(), start()
	a.AwaitLog("msg=landing")
	b.AwaitLog("msg=landing")
	w.midTransaction(a.Freeze)
	w.await()
	a.Thaw()
	w.midTransaction(func() { server.Restart(t) })
	w.await()
	w.midTransaction(b.Kill)
	w.await()

	w.pay(500)
	a.Terminate()
	if code := a.Wait(); code != 0 {
		t.Errorf("the worker exited with %d", code)
	}
	runToEnd()
}
