package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	lockstep "github.com/lockstep-streams/lockstep/internal/worker"
)

// savepoint is a file, and the count of payments that had been answered before it was taken.
type savepoint struct {
	file     string
	answered int64
}

func (f *fleet) save() savepoint {
	f.t.Helper()
	s := savepoint{filepath.Join(f.t.TempDir(), "job.savepoint"), f.ledger.Sent()}
	f.await(func() error { return f.reached(s.answered) })
	f.do("--save", s.file)
	return s
}

// requireGoesOnFrom runs a restored job, whose outputs go to a topic of their own. They must be those of the job's
// first run from some point on for each account, with none missing, and none from before the savepoint.
func (f *fleet) requireGoesOnFrom(s savepoint, args ...string) {
	f.t.Helper()
	again := f.cluster.Topic("again", 1)
	w := f.add(append(args, "--output", again)...)
	idOf := func(r *kgo.Record) (n int64) {
		var balance struct{ ID string }
		must(f.t, json.Unmarshal(r.Value, &balance))
		_, err := fmt.Sscanf(balance.ID, "p-%d", &n)
		must(f.t, err)
		return n
	}
	first := f.cluster.Read(f.output)
	f.await(func() error {
		second, repeated := f.cluster.Read(again), map[int64]bool{}
		for _, r := range second {
			if repeated[idOf(r)] = true; idOf(r) < s.answered {
				f.t.Fatalf("%s was answered before the savepoint, and again after it", r.Value)
			}
		}
		// The last payments went to every account.
		for n := f.ledger.Sent() - accounts; n < f.ledger.Sent(); n++ {
			if !repeated[n] {
				return fmt.Errorf("the restored job has not answered payment %d", n)
			}
		}
		checker := f.ledger.NewChecker()
		for _, r := range append(slices.DeleteFunc(slices.Clone(first), func(r *kgo.Record) bool { return repeated[idOf(r)] }), second...) {
			checker.Observe(r.Key, r.Value)
		}
		must(f.t, checker.Report().Err())
		return nil
	})
	f.stop(w)
}

func TestASavepointOfTwoRunningStagesIsOneCut(t *testing.T) {
	t.Parallel()
	f := newTwoStages(t, kafkatest.Start(t), "--commit-interval", "5ms", "--session-timeout", "10s")
	f.start(2)
	f.feed()
	first, second := f.save(), f.save()
	f.refused(f.command("--restore", first.file, "--execute"), "running")
	for _, w := range f.workers {
		if aborted := w.Metric("lockstep_commits_total", "outcome=aborted"); aborted > 0 {
			t.Errorf("saving has aborted %v commits", aborted)
		}
	}
	f.requireExactlyOnce()
	f.requireStateIsWhole()
	f.stop(f.workers...)

	branch := []string{"--job", f.cluster.Name("branch")}
	f.do(append(branch, "--restore", second.file, "--execute")...)
	f.requireGoesOnFrom(second, branch...)

	f.cluster.DeleteTopic(names.Changelog(f.job, "settle"))
	f.refused(f.command(), "--restore")
	f.do("--restore", first.file, "--execute")
	f.requireGoesOnFrom(first)
}

func TestASavepointGoesThroughAPipeAndOntoMorePartitions(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 2, shortSession...)
	f.start(1)
	f.preload(1000)
	f.catchUp()
	pipe, err := os.Create(filepath.Join(t.TempDir(), "pipe"))
	must(t, err)
	defer pipe.Close()
	s := savepoint{answered: f.ledger.Sent()}
	piped := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), f.executable, slices.Concat(f.args, []string{"--brokers", f.cluster.Addr(), "--state-dir", t.TempDir()}, args)...)
	}
	save, restore := piped("--save", "-"), piped("--restore", "-", "--execute")
	save.Stdout, restore.Stdin = pipe, pipe
	if code := kafkatest.RunCommand(t, save).Wait(); code != 0 {
		t.Fatalf("--save exited with %d", code)
	}
	f.preload(1000)
	f.requireStateIsWhole()
	f.stop(f.workers...)

	f.grow(3)
	_, err = pipe.Seek(0, 0)
	must(t, err)
	if code := kafkatest.RunCommand(t, restore).Wait(); code != 0 {
		t.Fatalf("--restore exited with %d", code)
	}
	f.requireGoesOnFrom(s)
}

func TestABadSavepointChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 2, shortSession...)
	f.refused(f.command("--save", filepath.Join(t.TempDir(), "early")), "nothing to save")
	f.start(1)
	f.preload(1000)
	s := f.save()
	f.preload(1000)
	f.catchUp()
	f.stop(f.workers...)
	whole, err := os.ReadFile(s.file)
	must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	before := f.ownTopics()

	for reason, content := range map[string][]byte{"damaged": flipped, "cut short": whole[:len(whole)/2], "not a savepoint": []byte("{}\n")} {
		bad := filepath.Join(t.TempDir(), "bad")
		must(t, os.WriteFile(bad, content, 0o600))
		f.refused(f.command("--restore", bad, "--execute"), reason)
	}
	f.refused(f.command("--restore", s.file, "--execute", "--input", f.cluster.Topic("other", 2)), f.input)
	f.refused(f.command("--save", filepath.Join(s.file, "below a file")), "cannot write")
	if said := f.do("--restore", s.file); !strings.Contains(said, "Nothing was changed") {
		t.Errorf("without --execute, --restore said:\n%s", said)
	}
	if diff := cmp.Diff(before, f.ownTopics()); diff != "" {
		t.Errorf("the job's topics have changed (-before +after):\n%s", diff)
	}
	f.requireStateIsWhole()
}

func TestASavepointDoesNotEndOrHoldUpARunUntilTheEnd(t *testing.T) {
	t.Parallel()
	f := newTwoStages(t, kafkatest.Start(t), "--final", "--commit-interval", "5ms", "--session-timeout", "10s")
	f.preload(2000)
	_, end := f.cluster.Begin(f.input, kafkatest.Record("aborted", "never read")) // It keeps the job from ending.
	f.start(2)
	f.do("--save", filepath.Join(t.TempDir(), "job.savepoint"))
	_, release, err := lockstep.HoldCommits(t.Context(), lockstep.Config{Job: f.job, SessionTimeout: 10 * time.Second}, f.cluster.Options())
	must(t, err)
	defer release() // Until then it is like a --save that hangs.
	f.checkAlive()
	end(false)
	f.awaitExit(f.workers...)
	f.verify()
}
