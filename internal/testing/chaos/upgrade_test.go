package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

// rollTo replaces each worker in turn by one of another build, on the same disk.
func (f *fleet) rollTo(executable string) {
	f.t.Helper()
	f.executable = executable
	for i, w := range slices.Clone(f.workers) {
		if i == 1 {
			f.kill(w)
		} else {
			f.stop(w)
		}
		f.add("--state-dir", w.StateDir).StateDir = w.StateDir
		f.awaitBalance()
		f.catchUp()
	}
}

func TestTheLedgerRollsFromTheFirstReleaseAndBack(t *testing.T) {
	old := firstReleases(t, "ledger")
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 6)
	current := f.executable
	f.executable = old
	f.start(3)
	f.feed()
	f.catchUp()
	f.rollTo(current)
	f.rollTo(old)
	f.rollTo(current)
	f.requireExactlyOnce()
	f.requireStateIsWhole()
}

const (
	minutesJob  = "./testdata/minutes"
	minutesKeys = 12
)

// minutes is the topics and the input of that job: a record every second for each key, whose rate is its number plus one.
type minutes struct {
	*kafkatest.Cluster
	t                         *testing.T
	job, input, rates, output string
	dawn                      time.Time
	seconds                   int // sent so far
}

func newMinutes(t *testing.T) *minutes {
	c := kafkatest.Start(t)
	m := &minutes{
		Cluster: c, t: t, job: c.Name("minutes"), input: c.Topic("in", 3), rates: c.Topic("rates", 3), output: c.Topic("totals", 1),
		dawn: time.Now().Add(-time.Hour).Truncate(time.Minute),
	}
	for key := range minutesKeys {
		c.Produce(m.rates, &kgo.Record{Key: fmt.Append(nil, "total-", key), Value: fmt.Append(nil, key+1), Timestamp: m.dawn})
	}
	return m
}

func (m *minutes) start(executable string, args ...string) *kafkatest.Worker {
	return m.Worker(executable, append(args, "--job", m.job, "--input", m.input, "--rates", m.rates, "--output", m.output,
		"--memory", "64MiB", "--session-timeout", "6s", "--drain-timeout", "1s")...)
}

func (m *minutes) stop(workers ...*kafkatest.Worker) {
	m.t.Helper()
	for _, w := range workers {
		w.AwaitLog("msg=starting")
		w.Terminate()
	}
	for _, w := range workers {
		if code := w.Wait(); code != 0 {
			m.t.Fatalf("process %d exited with %d", w.Pid(), code)
		}
	}
}

func (m *minutes) requireRefusal(w *kafkatest.Worker, text string) {
	m.t.Helper()
	if code := w.Wait(); code != 1 || !strings.Contains(w.Log(), text) {
		m.t.Fatalf("process %d exited with %d, and must refuse with %q", w.Pid(), code, text)
	}
}

func (m *minutes) sendUpTo(seconds int) {
	var records []*kgo.Record
	for ; m.seconds < seconds; m.seconds++ {
		for key := range minutesKeys {
			records = append(records, &kgo.Record{Key: fmt.Append(nil, key), Value: []byte("v"), Timestamp: m.dawn.Add(time.Duration(m.seconds) * time.Second)})
		}
	}
	m.Produce(m.input, records...)
}

// requireTotals waits until the output is exactly the first so many minutes.
func (m *minutes) requireTotals(count int) {
	m.t.Helper()
	var got, want []string
	for minute := range count {
		for key := range minutesKeys {
			want = append(want, fmt.Sprint("total-", key, " ", m.dawn.Add(time.Duration(minute)*time.Minute).Unix(), " ", 60*(key+1)))
		}
	}
	kafkatest.Eventually(m.t, kafkatest.Timeout, func() error {
		if got = m.Values(m.output); len(got) < len(want) {
			return fmt.Errorf("%d of %d totals are out", len(got), len(want))
		}
		return nil
	})
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		m.t.Fatalf("the totals differ (-want +got):\n%s", cmp.Diff(want, got))
	}
}

// unread counts the offsets of a topic that the job has not committed.
func (m *minutes) unread(topic string) (count int64) {
	ends, err := m.Admin.ListEndOffsets(m.Context(), topic)
	must(m.t, err)
	committed, err := m.Admin.FetchOffsets(m.Context(), m.job)
	must(m.t, err)
	for partition, end := range ends[topic] {
		count += end.Offset - committed[topic][partition].At
	}
	return count
}

func TestAJobWithEventTimeUpgradesOnlyOnceAllWorkersHaveStopped(t *testing.T) {
	old := firstReleases(t, "minutes")
	t.Parallel()
	current, m := kafkatest.Build(t, minutesJob), newMinutes(t)

	a, b := m.start(old), m.start(old)
	m.sendUpTo(100)
	m.requireTotals(1)
	m.requireRefusal(m.start(current), "stop all workers of the old build first")
	m.sendUpTo(170)
	m.requireTotals(2)
	m.stop(a, b)

	// The old build leaves open windows in both stages, and results between them.
	holding := a.Restart("--hold")
	m.sendUpTo(317)
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		if input, between := m.unread(m.input), m.unread(names.Repartition(m.job, "moved")); input > 0 || between < 10*minutesKeys {
			return fmt.Errorf("%d offsets of the input are unread, and %d of the re-key", input, between)
		}
		return nil
	})
	m.stop(holding)
	m.requireTotals(2)

	a, b = m.start(current), m.start(current)
	m.requireTotals(4)
	m.requireRefusal(m.start(old), "unknown format")
	m.sendUpTo(420)
	m.requireTotals(6)
	m.stop(a, b)

	m.requireRefusal(m.start(old), "unknown format") // With no other member, too.
	if code := m.start(current, "--final", "--until-end").Wait(); code != 0 {
		t.Fatalf("the last run exited with %d", code)
	}
	m.requireTotals(7)
	if letters := m.Read(names.DeadLetters(m.job)); len(letters) > 0 {
		t.Errorf("there are %d dead letters", len(letters))
	}
}
