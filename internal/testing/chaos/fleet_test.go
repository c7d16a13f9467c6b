package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
)

var seed = flag.Uint64("seed", 1, "chooses payments and faults")

// TestMain runs more tests at a time than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

const ledgerJob = "../../../examples/ledger"

// stallLimit is how long the job may take to catch up.
var stallLimit = kafkatest.Stretched(90 * time.Second)

// fleet is the workers of one job, with its load.
type fleet struct {
	*load
	executable string
	job        string
	args       []string
	tasks      int
	proxied    bool
	workers    []*worker // those that should be alive
}

// worker is a place in the fleet, which outlasts its processes.
type worker struct {
	*kafkatest.Worker
	proxy *proxy.Proxy // nil unless the fleet is proxied
}

// newFleet returns a job without workers. Unless args say otherwise, no session runs out during a test.
func newFleet(t *testing.T, c *kafkatest.Cluster, pkg string, partitions int, args ...string) *fleet {
	f := &fleet{executable: kafkatest.Build(t, pkg), load: newLoad(t, c, partitions), job: c.Name("chaos"), tasks: partitions}
	f.args = append([]string{
		"--job", f.job, "--input", f.input, "--output", f.output,
		"--memory", "64MiB", "--commit-interval", "50ms", "--session-timeout", "5m",
	}, args...)
	return f
}

// add starts a worker with an empty disk.
func (f *fleet) add(args ...string) *worker {
	f.t.Helper()
	w := new(worker)
	if args = slices.Concat(f.args, args); f.proxied {
		w.proxy = f.cluster.Proxy()
		args = append(args, "--brokers", w.proxy.Addr())
	}
	w.Worker = f.cluster.Worker(f.executable, args...)
	f.workers = append(f.workers, w)
	return w
}

// start adds workers and waits until they share the tasks.
func (f *fleet) start(count int) {
	f.t.Helper()
	for range count {
		f.add()
	}
	f.awaitBalance()
}

// forget lets a worker exit.
func (f *fleet) forget(w *worker) {
	f.workers = slices.DeleteFunc(slices.Clone(f.workers), func(other *worker) bool { return other == w })
}

func (f *fleet) kill(w *worker) {
	f.t.Helper()
	f.checkAlive()
	f.forget(w)
	w.Kill()
}

// stop sends SIGTERM to workers at once, and waits until they have exited cleanly.
func (f *fleet) stop(workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		w.AwaitLog("msg=starting") // Before that the signal would kill it.
	}
	for _, w := range workers {
		f.forget(w)
		w.Terminate()
	}
	f.awaitExit(workers...)
}

func (f *fleet) awaitExit(workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		if f.forget(w); w.Wait() != 0 {
			f.t.Fatalf("process %d exited with %d", w.Pid(), w.Wait())
		}
	}
}

// revive starts a worker again on its directory.
func (f *fleet) revive(w *worker) {
	f.t.Helper()
	w.Worker = w.Restart()
	f.workers = append(f.workers, w)
}

func (f *fleet) checkAlive() {
	f.t.Helper()
	for _, w := range f.workers {
		if w.Exited() {
			f.t.Fatalf("process %d exited by itself, with %d", w.Pid(), w.Wait())
		}
	}
}

// await waits for a condition, while no worker may exit.
func (f *fleet) await(condition func() error) {
	f.t.Helper()
	kafkatest.Eventually(f.t, stallLimit, func() error {
		f.t.Helper()
		f.checkAlive()
		err := condition()
		if err != nil {
			time.Sleep(50 * time.Millisecond) // Most conditions cost each worker a request.
		}
		return err
	})
}

// catchUp waits until every payment sent so far has its output.
func (f *fleet) catchUp() {
	f.t.Helper()
	sent := f.ledger.Sent()
	f.await(func() error { return f.reached(sent) })
}

// awaitBalance waits until every task runs, and no worker has two more than another.
func (f *fleet) awaitBalance() {
	f.t.Helper()
	f.await(func() error {
		var counts []int
		running := map[string]bool{}
		for _, w := range f.workers {
			tasks := f.tasksOf(w, "running")
			counts = append(counts, len(tasks))
			for _, task := range tasks {
				running[task] = true
			}
		}
		if len(running) != f.tasks || slices.Max(counts)-slices.Min(counts) > 1 {
			return fmt.Errorf("the workers run %v of %d tasks", counts, f.tasks)
		}
		return nil
	})
}

// tasksOf lists the tasks that a worker has in a state, named as in its log.
func (f *fleet) tasksOf(w *worker, state string) (names []string) {
	f.t.Helper()
	var status struct {
		Tasks []struct {
			Stage, State string
			Partition    int
		}
	}
	_, body := w.Get("/status")
	must(f.t, json.Unmarshal([]byte(body), &status))
	for _, task := range status.Tasks {
		if task.State == state {
			names = append(names, fmt.Sprintf("%s/%d", task.Stage, task.Partition))
		}
	}
	return names
}

// requireExactlyOnce stops the feed, and checks every output.
func (f *fleet) requireExactlyOnce() {
	f.t.Helper()
	must(f.t, f.stopFeed())
	f.catchUp()
	f.verify()
}

// requireStateIsWhole has a worker with an empty disk show the state of every account.
func (f *fleet) requireStateIsWhole() {
	f.t.Helper()
	f.stop(f.workers...)
	must(f.t, f.ledger.FeedEach(f.cluster.Context(), f.producer, f.input))
	f.add()
	f.requireExactlyOnce()
}

func (f *fleet) group() kadm.DescribedGroup {
	f.t.Helper()
	groups, err := f.cluster.Admin.DescribeGroups(f.cluster.Context(), f.job)
	must(f.t, err)
	return groups[f.job]
}
