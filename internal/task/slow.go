package task

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// SlowEnv is what a task's slow calls run on. A stage that makes none does not need it.
type SlowEnv struct {
	// Go runs one call of the named step, beside the task or between its steps.
	Go func(step string, call func())
	// Wake asks for the task to be stepped. It must not block.
	Wake func()
	// Observe hears how each call ended, on that call's goroutine.
	Observe func(step string, took time.Duration, err error)
	Memory  *calls.Budget
	Random  io.Reader // for the ids of effects
}

// Request is the typed half of one record's slow call. It holds the arguments, and later the result.
type Request interface {
	// Size estimates its memory.
	Size() int
	// Finish hands the result on. Only an effect is told of a failure.
	Finish(ctx context.Context, c *Call, failed error) error
}

// Perform is the [graph.Code] of a slow step. It makes one call, and leaves each result in its request.
type Perform func(context.Context, []Request) error

// IsCode implements [graph.Code].
func (Perform) IsCode() {}

// pending is a request within the task.
type pending struct {
	Request
	bytes    int // as last measured
	measured int // after its call, by that call's goroutine

	record *aheadRecord // of a read
	then   *actions     // of a read: where what follows from its result goes
	stored place        // of an effect

	cause []kgo.RecordHeader // the trace of the call that asked for it
}

type item = calls.Item[*pending]

// slowStep is a [graph.Slow] within one task.
type slowStep struct {
	*graph.Slow
	pool   *calls.Pool[*pending]
	effect *effect // nil for a read

	inFlight, waiting, ended, failed, nanoseconds atomic.Int64 // see [CallStats]
}

// slowCalls is all that a task needs for slow calls. Only the fields under mu are touched by the calls' goroutines.
type slowCalls struct {
	ctx    context.Context // ends when the task is halted
	cancel context.CancelFunc
	log    *failure.Log

	steps   []*slowStep
	effects []*effect
	readers []*aheadFeed
	ahead   Call // in which steps run ahead of their record's turn

	lastTry    uint64
	lastRecord uint64
	lastCalled uint64       // the last record for which a call has started
	awaited    *aheadRecord // whose turn it is, while its calls are not finished
	heldBy     *effect      // whose backlog holds the input back
	draining   atomic.Bool
	leave      sync.Once

	mu      sync.Mutex
	running map[*try]bool
	ended   []*try
}

func (t *Task) openSlowCalls() error {
	if len(t.stage.Slow) == 0 {
		return nil
	}
	s := &slowCalls{log: failure.NewLog(t.env.Logger), running: map[*try]bool{}, ahead: newCall(t, nil)}
	for _, spec := range t.stage.Slow {
		limits := spec.Limits
		limits.PerSecond /= float64(max(t.commit.Inputs[0].Partitions, 1))
		step := &slowStep{Slow: spec, pool: calls.NewPool[*pending](limits)}
		if spec.Outbox != nil {
			var err error
			if step.effect, err = t.openEffect(step); err != nil {
				return err
			}
			s.effects = append(s.effects, step.effect)
			t.commit.Require(changelog.Effects)
		}
		s.steps = append(s.steps, step)
	}
	for _, in := range t.inputs {
		redrive := in.Input == nil
		if redrive && t.stage.ReadsAhead() || !redrive && in.ReadAhead {
			s.readers = append(s.readers, newAheadFeed(in, &s.ahead))
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	t.env.Slow.Memory.AddUsers(len(s.readers) + len(s.effects))
	t.slow = s
	return nil
}

func (t *Task) haltSlowCalls() {
	t.slow.cancel()
	t.slow.leave.Do(func() { t.env.Slow.Memory.AddUsers(-len(t.slow.readers) - len(t.slow.effects)) })
}

// stepWithSlowCalls is step for a stage that makes them. Calls go on ending and starting while a retry pauses the rest.
func (t *Task) stepWithSlowCalls(ctx context.Context) (more bool, err error) {
	s := t.slow
	if s.ctx.Err() != nil {
		return false, nil // A call that failed because the task was halted is not its record's fault.
	}
	t.now = t.env.Now()
	t.collectCalls(ctx)
	moreToRead := t.readAhead(ctx)
	t.startCalls(moreToRead)
	more, err = t.stepInTurn(ctx)
	if !more && err == nil {
		t.startCalls(moreToRead) // The record whose turn it is may have become the only one that is allowed a call.
	}
	for _, step := range s.steps {
		step.inFlight.Store(int64(step.pool.InFlight()))
		if step.effect == nil {
			step.waiting.Store(int64(step.pool.Len()))
		} else {
			step.waiting.Store(step.effect.counts.pending)
		}
	}
	return more || moreToRead && err == nil, err
}

// admits reports whether the input's head can be handled now.
func (s *slowCalls) admits(in *input) bool {
	if i := slices.IndexFunc(s.effects, (*effect).backlogIsFull); i >= 0 {
		s.heldBy = s.effects[i]
		return false
	}
	if in.ahead == nil {
		return !s.draining.Load()
	}
	if s.draining.Load() && in.ahead.head().order > s.lastCalled {
		return false
	}
	if head := in.ahead.head(); head.unfinished > 0 {
		s.awaited = head
		return false
	}
	return true
}

func (t *Task) startCalls(moreToRead bool) {
	s := t.slow
	if s.draining.Load() {
		return
	}
	supply := calls.Unknown
	if moreToRead {
		supply = calls.Coming
	} else if t.env.Eager || !slices.ContainsFunc(s.readers, (*aheadFeed).beforeEnd) {
		supply = calls.Ended
	}
	for _, step := range s.steps {
		for batch := step.pool.Next(t.now, supply, t.hasRoomFor); batch != nil; batch = step.pool.Next(t.now, supply, t.hasRoomFor) {
			t.start(step, batch)
		}
	}
}

// hasRoomFor reports whether there is memory for an item's result. There always is for those that the task waits for,
// since only handling them frees any.
func (t *Task) hasRoomFor(it *item) bool {
	r, awaited := it.Value.record, t.slow.awaited
	return r == nil || r.feed.bytes < t.env.Slow.Memory.Share() || awaited != nil && r.order <= awaited.order
}

// collectCalls takes in the calls that have ended.
func (t *Task) collectCalls(ctx context.Context) {
	s := t.slow
	s.mu.Lock()
	ended := s.ended
	s.ended = nil
	s.mu.Unlock()
	for _, call := range ended {
		step := call.step
		if failure.KindOf(call.err) == failure.Retryable {
			s.log.Warn("a call of "+step.Name+" failed", "error", call.err)
		}
		for _, it := range step.pool.Finish(call.batch, call.err, t.now) {
			if step.effect != nil {
				step.effect.results = append(step.effect.results, it)
				step.effect.bytes += it.Value.remeasure()
			} else {
				t.continueAhead(ctx, step, it)
			}
		}
	}
}

// remeasure adopts the size that the request has with its result, and returns by how much it has grown.
func (p *pending) remeasure() (grown int) {
	grown = max(0, p.measured-p.bytes)
	p.bytes += grown
	return grown
}

// wait is [Task.Wait] for slow calls.
func (s *slowCalls) wait(partition int32) (until time.Time, reason string) {
	if s.draining.Load() {
		return time.Time{}, "its slow calls to end, before it is given up"
	}
	switch {
	case s.heldBy != nil:
		reason = fmt.Sprintf("the backlog of effect %q to shrink", s.heldBy.step.Name)
	case s.awaited != nil:
		reason = fmt.Sprintf("the calls for offset %d of %s[%d]", s.awaited.record.Offset, s.awaited.feed.in.at.Topic, partition)
	}
	for _, step := range s.steps {
		until = earlier(until, step.pool.WakeAt())
		if err := step.pool.Retrying(); err != nil {
			reason = fmt.Sprintf("retrying: a call of %q: %v", step.Name, err)
		}
	}
	return until, reason
}

// Drain makes the task start no more slow calls, and handle only the results of those that it has started, so that
// its next owner need not repeat them. It reports whether the task makes any. It may be called at any time.
func (t *Task) Drain() (makesCalls bool) {
	if t.slow != nil {
		t.slow.draining.Store(true)
		t.env.Slow.Wake()
	}
	return t.slow != nil
}

// Drained reports, after Step has returned false, whether a drain has nothing more to wait for.
func (t *Task) Drained() bool {
	inFlight := func(step *slowStep) bool { return step.pool.InFlight() > 0 }
	return t.slow != nil && t.slow.draining.Load() && !slices.ContainsFunc(t.slow.steps, inFlight)
}
