package chaos

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	releasesJob = "./testdata/releases"
	// releasesPartitions is the count of each of its stages.
	releasesPartitions = 2
)

// rolling is a fleet of that job, with the events that it has been sent.
type rolling struct {
	*fleet
	prefix string
	dawn   time.Time
	counts map[int]map[string]int // by minute and value
}

func newRolling(t *testing.T, args ...string) *rolling {
	c := kafkatest.Real(t)
	r := &rolling{prefix: c.Name("r") + "-", dawn: time.Now().Add(-time.Hour).Truncate(time.Minute), counts: map[int]map[string]int{}}
	for _, topic := range []string{"events", "extra", "counts", "audit"} {
		c.CreateTopic(r.prefix+topic, releasesPartitions)
	}
	r.fleet = newFleet(t, c, releasesJob, releasesPartitions, append(args, "--topics", r.prefix)...)
	r.tasks = 3 * releasesPartitions
	return r
}

// send writes the events of some minutes to every partition of a topic.
func (r *rolling) send(topic string, from, to int) {
	for partition := range int32(releasesPartitions) {
		var records []*kgo.Record
		for minute := from; minute <= to; minute++ {
			if r.counts[minute] == nil {
				r.counts[minute] = map[string]int{}
			}
			for _, value := range []string{"a", "b", "c", "d", "e"} {
				r.counts[minute][value]++
				records = append(records, &kgo.Record{Key: []byte("k"), Value: []byte(value), Timestamp: r.dawn.Add(time.Duration(minute) * time.Minute)})
			}
		}
		r.cluster.ProduceTo(r.prefix+topic, partition, records...)
	}
}

// requireCounts waits until the output is exactly the counts of the minutes before the given one.
func (r *rolling) requireCounts(before int) {
	r.t.Helper()
	var got, want []string
	for minute := range before {
		for value, count := range r.counts[minute] {
			want = append(want, fmt.Sprint(value, " ", r.dawn.Add(time.Duration(minute)*time.Minute).Unix(), " ", count))
		}
	}
	r.await(func() error {
		if got = r.cluster.Values(r.prefix + "counts"); len(got) < len(want) {
			return fmt.Errorf("%d of %d counts are out", len(got), len(want))
		}
		return nil
	})
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.t.Fatalf("the counts differ (-want +got):\n%s", cmp.Diff(want, got))
	}
}

func (f *fleet) awaitReady(w *worker) {
	f.t.Helper()
	f.await(func() error {
		if code, why := w.Get("/readyz"); code != 200 {
			return errors.New(why)
		}
		return nil
	})
}

// replace ends a worker, and starts a release on its disk. The job must go on meanwhile.
func (f *fleet) replace(w *worker, end func(*worker), release string) *worker {
	f.t.Helper()
	end(w)
	next := f.add("--state-dir", w.StateDir, "--release", release)
	next.StateDir = w.StateDir
	f.awaitReady(next)
	f.catchUp()
	return next
}

func (f *fleet) drain(w *worker) {
	f.t.Helper()
	f.stop(w)
	if strings.Contains(w.Log(), "before every task was handed over") {
		f.t.Error("a worker ran out of time to hand over")
	}
}

// runRelease runs a release's program, which must exit with the code and print all of the parts.
func (f *fleet) runRelease(code int, release, args string, parts ...string) {
	f.t.Helper()
	p := f.command(append(strings.Fields(args), "--release", release)...)
	if got := p.Wait(); got != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(p.Log(), part) }) {
		f.t.Fatalf("release %s with %q exited with %d, want %d and %q:\n%s", release, args, got, code, parts, p.Log())
	}
}

func (f *fleet) requireWaiting(workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		if running := f.tasksOf(w, "running"); len(running) > 0 || w.Metric("lockstep_awaits_rollout") != 1 {
			f.t.Fatalf("a worker that should wait does not, and runs %q", running)
		}
	}
}

func (f *fleet) exists(topic string) bool {
	found, err := topics.List(f.cluster.Context(), f.producer, topic)
	must(f.t, err)
	return len(found.Topics) > 0
}

func TestAReleaseAddsAnInputATableAndAStageAndTheNextRetiresOne(t *testing.T) {
	t.Parallel()
	r := newRolling(t, "--standbys", "1", "--drain-timeout", "1m")
	r.start(3)
	a, b, c := r.workers[0], r.workers[1], r.workers[2]
	r.feed()
	r.send("events", 0, 2)
	r.requireCounts(2)
	r.runRelease(0, "1", "--plan", "old and new workers share the tasks")
	r.runRelease(0, "2", "--plan", "then a switch", "stage main: add table latest", "records of more that belong to what has closed")

	// A rollout that is abandoned has cost nothing.
	a = r.replace(a, r.drain, "2")
	r.requireWaiting(a)
	a = r.replace(a, r.drain, "1")
	r.awaitBalance()

	a = r.replace(a, r.drain, "2")
	r.send("extra", 2, 3)
	b = r.replace(b, r.kill, "2")
	a = r.replace(a, r.kill, "2")
	r.runRelease(0, "1", "--save "+filepath.Join(t.TempDir(), "savepoint")) // Its member neither starts nor holds up the switch.
	r.requireWaiting(a, b)
	if audited := r.cluster.Read(r.prefix + "audit"); len(audited) > 0 {
		t.Fatalf("%d payments were audited before the switch", len(audited))
	}
	c = r.replace(c, r.drain, "2")
	firstAudited := r.ledger.Sent()
	r.tasks = 5 * releasesPartitions
	r.awaitBalance()

	// The old input runs far ahead, and the windows wait for the new one.
	r.send("events", 3, 9)
	r.requireCounts(3)
	r.send("extra", 4, 9)
	r.requireCounts(9)
	r.runRelease(1, "1", "", "roll back, or call job.Retire")
	lastAudited := r.ledger.Sent()
	r.await(func() error {
		audited := r.cluster.Values(r.prefix + "audit")
		for n := firstAudited; n < lastAudited; n++ {
			if id := fmt.Sprint("p-", n); !slices.Contains(audited, id) {
				return errors.New(id + " has not been audited")
			}
		}
		return nil
	})

	retired := []string{names.Repartition(r.job, "audit"), names.Changelog(r.job, "audit")}
	r.runRelease(0, "2", "--remove-retired --execute", "no retired topic")
	a = r.replace(a, r.drain, "3")
	r.runRelease(1, "3", "--remove-retired --execute", "finish the rollout first")
	r.replace(b, r.drain, "3")
	r.replace(c, r.kill, "3")
	r.tasks = 4 * releasesPartitions
	r.awaitBalance()
	r.catchUp()
	r.runRelease(0, "3", "--remove-retired", "would delete "+retired[0], "would delete "+retired[1])
	if !r.exists(retired[0]) || !r.exists(retired[1]) {
		t.Fatal("a topic was deleted without --execute")
	}
	r.runRelease(0, "3", "--remove-retired --execute", "deleted "+retired[0], "deleted "+retired[1])
	r.await(func() error {
		if slices.ContainsFunc(retired, r.exists) {
			return errors.New("a retired topic still exists")
		}
		return nil
	})
	r.runRelease(0, "3", "--remove-retired", "no retired topic")
	a.AwaitLog("the rollout is over")

	r.send("events", 10, 11)
	r.send("extra", 10, 11)
	r.requireCounts(11)
	r.requireExactlyOnce()
	if letters := r.cluster.Read(names.DeadLetters(r.job)); len(letters) > 0 {
		t.Errorf("there are %d dead letters", len(letters))
	}
}

func TestRetiredTopicsAreRemovedWhateverTheirGeneration(t *testing.T) {
	t.Parallel()
	r := newRolling(t, "--release", "2")
	rescale := func(partitions int) {
		r.catchUp()
		r.stop(r.workers...)
		r.grow(partitions)
		r.do("--rescale")
	}
	r.feed()
	r.add()
	rescale(3)
	r.awaitReady(r.add())
	r.args = append(r.args, "--release", "3")
	r.replace(r.workers[0], r.drain, "3")
	rescale(4)
	r.add()
	r.catchUp()

	retired := []string{names.Generation(1).Of(names.Repartition(r.job, "audit")), names.Generation(1).Of(names.Changelog(r.job, "audit"))}
	r.runRelease(0, "3", "--remove-retired --execute", "deleted "+retired[0], "deleted "+retired[1])
	r.await(func() error {
		if own := strings.Join(r.ownTopics(), " "); strings.Contains(own, "audit") || !strings.Contains(own, "main-changelog-g2") {
			return errors.New("the job's topics are " + own)
		}
		return nil
	})
	r.requireExactlyOnce()
	r.requireStateIsWhole()
}

func TestAnOldWorkerThatSleepsThroughTheSwitchRunsNothingAgain(t *testing.T) {
	t.Parallel()
	r := newRolling(t, "--session-timeout", "6s")
	r.start(1)
	r.feed()
	r.catchUp()
	old, next := r.workers[0], r.add("--release", "2")
	r.awaitReady(next)
	r.forget(old)
	old.Freeze()
	r.tasks = 5 * releasesPartitions
	r.awaitBalance()
	r.catchUp()

	before := strings.Count(old.Log(), "msg=running")
	old.Thaw()
	if code := old.Wait(); code != 1 || !strings.Contains(old.Log(), "roll back") || strings.Count(old.Log(), "msg=running") != before {
		t.Errorf("the old worker exited with %d, and must refuse before it runs a task", code)
	}
	r.requireExactlyOnce()
}

func TestTheFirstReleaseIsReplacedBeforeTheOutlineChanges(t *testing.T) {
	old := firstReleases(t, "ledger")
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), releasesJob, 4, "--session-timeout", "6s")
	current := f.executable
	f.executable = old
	f.start(2)
	f.feed()
	f.catchUp()

	f.executable = current
	f.runRelease(1, "3", "--plan", "stop all workers first", "roll out the new Lockstep without that change")
	f.runRelease(1, "3", "", "stop all workers of the old build first")
	f.runRelease(0, "1", "--plan", "old and new workers share the tasks")
	f.rollTo(current)
	for _, w := range slices.Clone(f.workers) {
		f.replace(w, f.drain, "3")
	}
	f.awaitBalance()
	f.requireExactlyOnce()
}
