package progress

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

const job = "job"

// partition is one partition of a topic, with the job's offset in it.
type partition struct {
	end       int64
	committed Offset
	pending   *Offset // of a commit that has succeeded, and does not show yet
}

// cluster is a [Cluster] in memory.
type cluster struct {
	mu           sync.Mutex // guards the partitions while a watcher runs
	topics       map[string][]partition
	afterOffsets func()
	failure      error
	looks        int
}

func (c *cluster) Counts(_ context.Context, topics []string) (Counts, error) {
	c.looks++
	counts := Counts{}
	for _, topic := range topics {
		counts[topic] = int32(len(c.topics[topic]))
	}
	return counts, c.failure
}

func (c *cluster) HighWatermarks(_ context.Context, topics Counts) (map[string][]int64, error) {
	return collect(c, topics, func(p partition) int64 { return p.end }), c.failure
}

func (c *cluster) Offsets(_ context.Context, topics Counts, stable bool) (map[string][]Offset, error) {
	if c.afterOffsets != nil {
		defer c.afterOffsets()
	}
	return collect(c, topics, func(p partition) Offset {
		if stable && p.pending != nil {
			return *p.pending
		}
		return p.committed
	}), c.failure
}

func collect[T any](c *cluster, topics Counts, of func(partition) T) map[string][]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[string][]T{}
	for topic, count := range topics {
		all[topic] = make([]T, count)
		for i, p := range c.topics[topic] {
			if i < int(count) {
				all[topic][i] = of(p)
			}
		}
	}
	return all
}

func (c *cluster) set(topic string, index int, p partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.topics[topic][index] = p
}

// chain is a job that reads the topic "in", and sends it through each of the re-keys in turn.
func chain(rekeys ...string) (plan *graph.Plan, last *graph.Input) {
	plan = &graph.Plan{}
	for _, name := range append([]string{"in"}, rekeys...) {
		stage := &graph.Stage{Name: name}
		in := &graph.Input{Stage: stage, Name: name}
		if last != nil {
			in.Rekey, in.Writers = true, []*graph.Stage{last.Stage}
		}
		stage.Inputs, plan.Stages, last = []*graph.Input{in}, append(plan.Stages, stage), in
	}
	return plan, last
}

// followed is a tracker of one input. Its clock moves a second each time that it is read.
type followed struct {
	*cluster
	t       *testing.T
	input   *graph.Input
	tracker *Tracker
	now     time.Time
}

func follow(t *testing.T, plan *graph.Plan, in *graph.Input, topics map[string][]partition) *followed {
	f := &followed{cluster: &cluster{topics: topics}, t: t, input: in, now: time.Unix(0, 0)}
	f.tracker = NewTracker(Job{Naming: graph.Naming{Job: job}, Plan: plan}, f.cluster, func() time.Time {
		f.now = f.now.Add(time.Second)
		return f.now
	})
	return f
}

// followTime follows the re-key "keyed" into a stage with event time.
func followTime(t *testing.T, senders ...partition) *followed {
	plan, in := chain("keyed")
	in.Stage.Timed = true
	return follow(t, plan, in, map[string][]partition{"in": senders})
}

func (f *followed) look() *task.Report {
	f.t.Helper()
	reports, err := f.tracker.Look(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	return reports[f.input]
}

func (f *followed) requireTime(senders int32, least int64, slowest int32) {
	f.t.Helper()
	if r := f.look(); r.Senders != senders || r.Time != least || r.Slowest != slowest {
		f.t.Fatalf("of %d senders, task %d is slowest at %d; want %d, %d and %d", r.Senders, r.Slowest, r.Time, senders, slowest, least)
	}
}

func sent(at int64) partition {
	return partition{committed: Offset{Metadata: changelog.Metadata{Number: 1, Sent: map[string]int64{"keyed": at}}}}
}

func readTo(offset int64) Offset { return Offset{At: offset, Metadata: changelog.Metadata{Number: 1}} }

func TestAJobWithoutTimeOrTablesBehindARekeyIsNotFollowed(t *testing.T) {
	plan, _ := chain("keyed")
	if NewTracker(Job{Naming: graph.Naming{Job: job}, Plan: plan}, &cluster{}, time.Now) != nil {
		t.Error("it has a tracker")
	}
}

func TestARekeysTimeIsThatOfItsSlowestSender(t *testing.T) {
	f := followTime(t, sent(30), partition{}, sent(20))
	f.requireTime(3, task.Never, 1)
	f.topics["in"][1] = sent(40)
	f.requireTime(3, 20, 2)
}

func TestAPartitionThatIsAddedDuringALookHoldsTimeBack(t *testing.T) {
	f := followTime(t, sent(10))
	f.requireTime(1, 10, 0)
	f.topics["in"][0] = sent(20)
	f.afterOffsets = func() { f.topics["in"] = []partition{sent(20), {}} }
	f.requireTime(2, task.Never, 1)
}

func TestABrokerThatIsBehindTakesNoSenderAway(t *testing.T) {
	f := followTime(t, sent(10), partition{})
	f.look()
	f.topics["in"] = f.topics["in"][:1]
	f.requireTime(2, task.Never, 1)
}

func TestAStageIsCompleteOnlyOnceItsOwnCommitsHaveReachedItsEnds(t *testing.T) {
	busy := readTo(5)
	busy.Busy = true
	for name, short := range map[string]Offset{"behind": readTo(4), "another program's offset": {At: 5}, "still making pairs": busy} {
		t.Run(name, func(t *testing.T) {
			plan, in := chain("rows")
			in.Lookup = true
			f := follow(t, plan, in, map[string][]partition{"in": {{end: 3, committed: readTo(3)}, {end: 5, committed: short}}})
			first := f.look()
			if !first.Complete.IsZero() {
				t.Fatalf("it is complete as of %v", first.Complete)
			}
			// What is written meanwhile does not put the goal off, and is not vouched for.
			f.topics["in"][1] = partition{end: 9, committed: readTo(5)}
			for range 2 {
				if got := f.look().Complete; !got.Equal(first.Began) {
					t.Fatalf("it is complete as of %v, want %v", got, first.Began)
				}
			}
		})
	}
}

func TestAStageIsNoMoreCompleteThanThoseThatFeedIt(t *testing.T) {
	plan, in := chain("first", "rows")
	in.Lookup = true
	between := plan.Stages[1].Inputs[0].Topic(job)
	f := follow(t, plan, in, map[string][]partition{"in": {{end: 1, committed: readTo(0)}}, between: {{committed: readTo(0)}}})
	first := f.look()
	// The record has left the first stage, and waits before the second.
	f.topics["in"][0].committed, f.topics[between][0].end = readTo(1), 1
	if got := []time.Time{first.Complete, f.look().Complete}; slices.ContainsFunc(got, func(at time.Time) bool { return !at.IsZero() }) {
		t.Fatalf("with a record under way, it is complete as of %v", got)
	}
	f.topics[between][0].committed = readTo(1)
	if got := f.look().Complete; !got.Equal(first.Began) {
		t.Errorf("it is complete as of %v, want %v", got, first.Began)
	}
}

func TestALookThatFailsReportsNothingAndTheNextGoesOn(t *testing.T) {
	f := followTime(t, sent(10))
	f.look()
	f.failure = errors.New("no broker")
	if reports, err := f.tracker.Look(t.Context()); reports != nil || !errors.Is(err, f.failure) {
		t.Fatalf("got %v, %v", reports, err)
	}
	f.failure = nil
	f.requireTime(1, 10, 0)
}

func TestTheFinalTimeCountsACommitThatDoesNotShowYet(t *testing.T) {
	last := sent(10)
	last.pending = new(sent(20).committed)
	f := followTime(t, last, sent(30))
	if got, err := FinalTime(t.Context(), f.cluster, graph.Naming{Job: job}, f.input, f.input.Writers[0]); got != 20 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}
