package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/laketest"
)

var (
	rounds = flag.Int("rounds", 1, "how often each fault strikes")
	seed   = flag.Uint64("seed", 1, "chooses when faults strike")
)

const partitions = 2

// A lake is one archive, with its own topic and DuckDB as its judge.
type lake struct {
	*kafkatest.Cluster
	t               *testing.T
	duck            *laketest.DuckDB
	url, topic, job string
	random          *rand.Rand
	sent            int
}

func newLake(t *testing.T, c *kafkatest.Cluster, server *laketest.S3, url string) *lake {
	return &lake{
		Cluster: c, t: t, duck: laketest.StartDuckDB(t, server), url: url,
		topic: c.Topic("payments", partitions), job: c.Name("archive"), random: rand.New(rand.NewPCG(*seed, 0)),
	}
}

func (l *lake) start(more ...string) *kafkatest.Worker {
	args := []string{"--job", l.job, "--input", l.topic, "--to", l.url, "--max-age", "5ms", "--session-timeout", "6s"}
	return l.Worker(kafkatest.Build(l.t, "."), append(args, more...)...)
}

// pay sends payments whose account and id follow from their cents, which count up.
func (l *lake) pay(count int) {
	var records []*kgo.Record
	for n := l.sent; n < l.sent+count; n++ {
		records = append(records, kafkatest.Record(fmt.Sprint("account-", n%17), fmt.Sprintf(`{"id":"p-%d","cents":%d}`, n, n)))
	}
	l.Produce(l.topic, records...)
	l.sent += count
}

// count returns how many payments the files hold. It fails if any is repeated or wrong, or a file cannot be read.
func (l *lake) count() (rows int, err error) {
	answer, err := l.duck.Query(`SELECT count(*), count(*) - count(DISTINCT id),
		count(*) FILTER (id IS DISTINCT FROM 'p-' || cents OR account IS DISTINCT FROM 'account-' || cents % 17)
		FROM read_parquet(` + laketest.Glob(l.url, "**/*.parquet") + `)`)
	if err != nil && strings.Contains(err.Error(), "No files found") {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var repeated, wrong int
	if _, err := fmt.Sscanf(answer[0], "%d|%d|%d", &rows, &repeated, &wrong); err != nil {
		return 0, err
	}
	if repeated+wrong > 0 {
		return rows, fmt.Errorf("%s: %d rows are repeated and %d are wrong", l.url, repeated, wrong)
	}
	return rows, nil
}

func (l *lake) complete() error {
	rows, err := l.count()
	if err == nil && rows != l.sent {
		return fmt.Errorf("%s holds %d of %d payments", l.url, rows, l.sent)
	}
	return err
}

func (l *lake) await() {
	l.t.Helper()
	kafkatest.Eventually(l.t, 2*kafkatest.Timeout, l.complete)
}

// watch judges the files again and again, as a reader would find them, until the function that it returns is called.
func (l *lake) watch() (stop func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for seen := 0; ; {
			rows, err := l.count()
			if err != nil || rows < seen {
				l.t.Errorf("a reader saw %d rows after %d: %v", rows, seen, err)
				return
			}
			seen = rows
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	return func() { close(done); watcher.Wait() }
}

func (l *lake) staged() int {
	names, err := l.duck.Query("FROM glob(" + laketest.Glob(l.url, "_lockstep/**/*.staged") + ")")
	if err != nil {
		l.t.Fatal(err)
	}
	return len(names)
}

// freezeMidway stops the only worker with a file that is staged and not yet published, before or after its commit.
func (l *lake) freezeMidway(w *kafkatest.Worker) {
	l.t.Helper()
	kafkatest.Eventually(l.t, kafkatest.Timeout, func() error {
		for range 3 {
			l.pay(20)
			time.Sleep(time.Duration(l.random.IntN(20_000)) * time.Microsecond) // It aims the fault, and waits for nothing.
		}
		if w.Freeze(); l.staged() > 0 {
			return nil
		}
		w.Thaw()
		return errors.New("no file is staged")
	})
}

func (l *lake) stop(w *kafkatest.Worker) {
	l.t.Helper()
	w.Terminate()
	if code := w.Wait(); code != 0 {
		l.t.Fatalf("the worker exited with %d", code)
	}
}

func (l *lake) runToEnd() {
	l.t.Helper()
	if code := l.start("--until-end").Wait(); code != 0 {
		l.t.Fatalf("the archive exited with %d", code)
	}
	if err := l.complete(); err != nil {
		l.t.Fatal(err)
	}
}

func TestEachPaymentIsArchivedOnceThroughKillsFreezesAndABrokerRestart(t *testing.T) {
	server, broker := laketest.StartS3(t), kafkatest.Own(t)
	lakes := []*lake{newLake(t, broker.Cluster, nil, "file://"+t.TempDir()), newLake(t, broker.Cluster, server, "s3://lake/payments")}
	workers := make([]*kafkatest.Worker, len(lakes))
	// settle has each lake's worker land more, and waits for all that was sent.
	settle := func() {
		t.Helper()
		for _, l := range lakes {
			l.pay(100)
		}
		for _, l := range lakes {
			l.await()
		}
	}
	for i, l := range lakes {
		defer l.watch()()
		workers[i] = l.start()
	}
	settle()
	for range *rounds {
		t.Log("a worker freezes, is replaced, and wakes")
		var frozen []*kafkatest.Worker
		for i, l := range lakes {
			l.freezeMidway(workers[i])
			frozen, workers[i] = append(frozen, workers[i]), l.start()
		}
		settle()
		for _, w := range frozen {
			w.Thaw()
		}
		settle()
		for i, l := range lakes {
			l.stop(frozen[i])
		}
		settle()

		t.Log("a worker is killed")
		for i, l := range lakes {
			l.freezeMidway(workers[i])
			workers[i] = workers[i].Restart()
		}
		settle()

		t.Log("the broker is killed")
		for i, l := range lakes {
			l.freezeMidway(workers[i])
		}
		broker.Restart()
		for _, w := range workers {
			w.Thaw()
		}
		settle()
	}
	for i, l := range lakes {
		l.pay(100)
		l.stop(workers[i])
		l.pay(100)
		l.runToEnd()
		if left := l.staged(); left > 0 {
			t.Errorf("%s still has %d staged files", l.url, left)
		}
	}
}

func TestTheJudgeFindsARepeatALossAndHalfAFile(t *testing.T) {
	dir := t.TempDir()
	l := newLake(t, kafkatest.Start(t), nil, "file://"+dir)
	l.pay(100)
	l.runToEnd()
	files, _ := filepath.Glob(filepath.Join(dir, "*.parquet"))
	whole, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	extra := filepath.Join(dir, "extra.parquet")
	for _, fault := range []struct {
		want  string
		cause func() error
	}{
		{"are repeated", func() error { return os.WriteFile(extra, whole, 0o600) }},
		{"extra.parquet", func() error { return os.WriteFile(extra, whole[:len(whole)/2], 0o600) }},
		{"of 100 payments", func() error { return errors.Join(os.Remove(extra), os.Remove(files[0])) }},
	} {
		if err := fault.cause(); err != nil {
			t.Fatal(err)
		}
		if err := l.complete(); !strings.Contains(fmt.Sprint(err), fault.want) {
			t.Errorf("the judge says %v, want %q", err, fault.want)
		}
	}
}
