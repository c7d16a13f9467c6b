package chaos

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
)

var rescalePayments = flag.Int64("rescale-payments", 10_000, "how many payments of state a rescale moves")

// shortSession is for tests that wait out the seat of a killed process.
var shortSession = []string{"--session-timeout", "3s"}

// command starts the job's program with one of its commands.
func (f *fleet) command(args ...string) *kafkatest.Process {
	f.t.Helper()
	return f.cluster.Worker(f.executable, slices.Concat(f.args, args)...).Process
}

// do runs a command to its end, and returns all that it has said.
func (f *fleet) do(args ...string) string {
	f.t.Helper()
	p := f.command(args...)
	if p.Wait() != 0 {
		f.t.Fatalf("%s exited with %d", args, p.Wait())
	}
	return p.Log()
}

// refused requires a process to fail with a last line that holds the reason.
func (f *fleet) refused(p *kafkatest.Process, reason string) {
	f.t.Helper()
	code := p.Wait()
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	if last := lines[len(lines)-1]; code == 0 || !strings.Contains(last, reason) {
		f.t.Fatalf("process %d exited with %d and %q, want a refusal with %q", p.Pid(), code, last, reason)
	}
}

// grow gives the input more partitions, and waits until all workers have stopped because of it.
func (f *fleet) grow(partitions int) {
	f.t.Helper()
	f.cluster.Grow(f.input, partitions)
	for _, w := range f.workers {
		f.forget(w)
		f.refused(w.Process, "--rescale")
	}
}

// ownTopics lists the job's topics without its name, each with its partition count.
func (f *fleet) ownTopics() (own []string) {
	f.t.Helper()
	client := f.cluster.NewClient() // It has cached nothing.
	defer client.Close()
	listed, err := kadm.NewClient(client).ListTopics(f.cluster.Context())
	must(f.t, err)
	for _, topic := range listed.Sorted() {
		if name, ours := strings.CutPrefix(topic.Topic, f.job+"-"); ours {
			own = append(own, fmt.Sprintf("%s:%d", name, len(topic.Partitions)))
		}
	}
	return own
}

func TestTwelvePartitionsBecomeEighteenWhilePaymentsFlowAndEachStepIsKilled(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 12, shortSession...)
	f.preload(*rescalePayments)
	f.start(2)
	f.feed()
	f.catchUp()
	f.grow(18)
	must(t, f.reached(0))

	for _, step := range []string{"reading the job's state", "creating the new topics", "writing the new topics", "switching to the new topics", "deleting the topics"} {
		rescale := f.command("--rescale")
		rescale.AwaitLog(step + "|nothing to do") // The one before may have got to its end all the same.
		rescale.Kill()
	}
	f.do("--rescale")
	f.tasks = 18
	f.start(2)
	f.catchUp()
	f.refused(f.command("--rescale"), "running")
	f.requireExactlyOnce()
	f.requireStateIsWhole()

	own := regexp.MustCompile(`-g\d+`).ReplaceAllString(strings.Join(f.ownTopics(), " "), "")
	if diff := cmp.Diff("dlq:1 generations:1 main-changelog:18 "+f.input+"-handover:18", own); diff != "" {
		t.Errorf("the job's topics differ (-want +got):\n%s", diff)
	}
}

func TestARescaleWithNothingToDoFreesTheSeatOfOneThatWasKilled(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 2, shortSession...)
	f.preload(100)
	f.do("--until-end")
	f.grow(3)

	link := f.cluster.Proxy()
	leaving := link.Inject(proxy.Rule{Key: kmsg.LeaveGroup, Action: proxy.HoldRequest()})
	first := f.command("--rescale", "--brokers", link.Addr())
	kafkatest.Receive(t, "the rescale's last request", leaving.Struck())
	first.Kill()

	if said := f.do("--rescale"); !strings.Contains(said, "nothing to do") {
		t.Errorf("the second rescale said %q", said)
	}
	f.tasks = 3
	f.start(1)
	f.requireExactlyOnce()
}

func TestAProducerMayLearnOfNewPartitionsLongAfterTwoRescales(t *testing.T) {
	t.Parallel()
	f := newTwoStages(t, kafkatest.Start(t), shortSession...)
	f.producer = f.cluster.NewClient(kgo.MetadataMaxAge(time.Hour), kgo.ProducerLinger(0))
	f.start(2)
	f.feed()
	f.catchUp()
	for _, partitions := range []int{4, 6} {
		f.grow(partitions)
		f.do("--rescale")
		f.tasks = 2 * partitions
		f.start(2)
		f.catchUp()
	}
	f.kill(f.workers[0])
	f.producer.ForceMetadataRefresh()
	f.add()
	f.awaitBalance()
	f.catchUp()
	if strays := f.workers[0].Metric("lockstep_handed_over_records_total"); strays == 0 {
		t.Error("no record was handed over, so the producer was not stale")
	}
	f.requireExactlyOnce()
	f.requireStateIsWhole()
}

func TestUntilEndFinishesWhatARescaleHasHandedOver(t *testing.T) {
	t.Parallel()
	f := newTwoStages(t, kafkatest.Start(t), "--session-timeout", "3s")
	f.start(1)
	f.preload(2000)
	f.catchUp()
	f.stop(f.workers...)
	f.preload(2000)
	f.grow(5)
	f.do("--rescale")
	f.preload(2000) // These too may go by the old count.
	f.do("--until-end")
	f.add() // The timers are on the wall clock.
	f.requireExactlyOnce()
}

func TestTheFirstReleasesStateIsRescaled(t *testing.T) {
	old := firstReleases(t, "ledger")
	t.Parallel()
	f := newFleet(t, kafkatest.Start(t), ledgerJob, 2, shortSession...)
	current := f.executable
	f.executable = old
	f.start(1)
	f.feed()
	f.catchUp()
	f.stop(f.workers...)
	f.grow(3)
	f.executable, f.tasks = current, 3
	f.do("--rescale")

	f.executable = old
	f.refused(f.command(), "")
	f.executable = current
	f.start(1)
	f.requireExactlyOnce()
	f.requireStateIsWhole()
}
