package task

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/diagnosis"
	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/state"
)

// Env is what a task runs on.
type Env struct {
	Job        string
	Generation changelog.Generation
	Plan       *graph.Plan
	Stage      *graph.Stage
	Partition  int32

	Copy *state.Copy
	// Start is the last commit, whose number is zero for a new task. Its inputs are the stage's, in order,
	// followed by the redrive topic if there is one, and by their handover topics. Feeds go with them.
	Start changelog.Commit
	Feeds []Feed
	// ReadAgain opens a second feed for an input that has a handover topic.
	ReadAgain func(input int, offset int64) (feed Feed, close func())
	// EpochBefore, if set, is [fetch.Cursor.EpochBefore] of a feed.
	EpochBefore func(feed int, offset int64) *int32
	// NeedsCommit asks for a commit even if nothing happens, since Start is not what Kafka holds.
	NeedsCommit bool

	Changelog *Topic
	// Topic describes a topic to write to. Its errors carry a verdict.
	Topic  func(ctx context.Context, name string) (*Topic, error)
	Lookup func(g *graph.Global, key []byte) (value []byte, found bool, err error)
	// Edition, if set, lets the results of Lookup be kept for as long as it returns the same.
	Edition  func(*graph.Global) *global.Edition
	Upstream Upstream
	Slow     SlowEnv
	Now      func() time.Time
	// Moment is the clock of the feeds' ends and of reports: whatever is written later has a later moment.
	Moment func() time.Time
	// Finished hears that there is work to seal, and by how many bytes it has grown. It must not block.
	Finished func(bytes int)
	Logger   *slog.Logger
	// OlderWorkers, if set, reports whether some worker of the job lacks [deadletter.OriginFeature].
	OlderWorkers func() bool

	DeadLetters  bool // a bad record is dead-lettered, and does not stop the job
	UntilEnd     bool // the inputs will be given ends, and do not go idle
	Eager        bool // each new event time is committed at once, whatever that costs
	MaxCallBytes int
}

// Task is one incarnation of a task: it lives from a takeover until the task is given up or a commit fails.
type Task struct {
	env       Env
	stage     *graph.Stage
	store     *state.Store
	tables    []*state.Table
	retiring  []retiringTable
	queues    []*queue
	inputs    []*input
	lookups   []*input // those of the inputs that fill a lookup
	handovers []*handover
	rekeys    map[*graph.Input]*rekey
	call      Call
	slow      *slowCalls // nil if the stage makes none
	mayWait   bool       // a record may have to wait for tables, or for its senders to be counted
	publishes bool       // a new event time is worth a commit
	reports   bool       // see [graph.Stage.ReportsProgress]

	tracer   Tracer // nil unless the job is traced
	lastSpan Span   // of the last call that was not for an urgent queue
	meter    diagnosis.Meter

	groupKnown, olderWorkers bool // see [Task.sendsOrigins]

	watermark int64
	reached   int64
	floors    []int64   // by horizon, what earlier incarnations had passed
	movedAt   time.Time // all that has moved the watermark was written before this moment
	publishAt time.Time

	now               time.Time // as of the last look
	stride, untilLook int
	wallClock         int64
	late              uint64
	singleSteps       int // see [Call.Singly]
	untilPage         int // how many records may be handled before a paged queue has its turn
	blocker           blocker
	retries           int // in a row
	retryAt           time.Time
	retryCause        error
	retireFrom        []byte

	calls       atomic.Uint64 // odd while the user's code runs
	behind      atomic.Bool
	shownTime   atomic.Int64 // the watermark
	awaitedTime atomic.Pointer[graph.Input]
	hasWork     atomic.Bool
	lastTime    atomic.Int64 // the timestamp of the last record handled

	hits, misses uint64    // the store's reads that have been counted
	unsavedSince time.Time // of the oldest work that is in no checkpoint; it belongs to the caller of Seal

	// The finished work is touched only within the store's Accept and Seal, which never run at once. The task's goroutine
	// alone changes commit's inputs and finishedTime, so it may read them at any time.
	work         *Work // nil if there is none
	commit       changelog.Commit
	finishedTime int64 // the time that the finished work has reached
}

// Step does one bounded piece of work, and reports whether there may be more. After false, wait for a feed or for
// the time that [Task.Wait] names. An error ends the task; the work finished before it may still be committed.
func (t *Task) Step(ctx context.Context) (more bool, err error) {
	if t.meter.Due() {
		t.meter.Begin()
		defer t.meter.End()
	}
	t.untilLook--
	if t.untilLook < 0 {
		t.look()
	}
	more, err = t.step(ctx)
	if more || err != nil {
		return more, err
	}
	t.look() // The clocks may have made something due.
	more, err = t.step(ctx)
	t.groupKnown = false
	return more, err
}

func (t *Task) step(ctx context.Context) (bool, error) {
	if len(t.handovers) == 0 {
		return t.stepCalls(ctx)
	}
	searched, err := t.searchOn(ctx)
	if err != nil {
		return false, err
	}
	more, err := t.stepCalls(ctx)
	resumed := slices.ContainsFunc(t.handovers, func(h *handover) bool { return h.search.changed && !t.now.Before(h.search.retryAt) })
	return more || searched || resumed, err
}

func (t *Task) stepCalls(ctx context.Context) (bool, error) {
	if t.slow != nil {
		return t.stepWithSlowCalls(ctx)
	}
	return t.stepInTurn(ctx)
}

// Retrying reports whether a call has failed, and none has succeeded since.
func (t *Task) Retrying() bool { return t.retryCause != nil }

// pausing reports whether a call has failed, and the time to try it again has not come.
func (t *Task) pausing() bool { return t.Retrying() && t.now.Before(t.retryAt) }

// stepInTurn runs the one call that is next.
func (t *Task) stepInTurn(ctx context.Context) (bool, error) {
	if t.pausing() {
		return false, nil
	}
	if len(t.retiring) > 0 {
		return true, t.retire()
	}
	if q := t.urgentQueue(); q != nil {
		return true, t.fire(ctx, q)
	}
	if t.slow != nil {
		if did, err := t.stepEffects(ctx); did {
			return true, err
		}
		t.slow.awaited, t.slow.heldBy = nil, nil
	}
	for _, in := range t.inputs {
		if err := t.peek(ctx, in); err != nil {
			return false, err
		}
	}
	putOff := t.putOffQueue()
	if putOff != nil && (putOff.Deferred || t.untilPage <= 0 || t.atEnd()) {
		return true, t.fire(ctx, putOff)
	}
	t.blocker = blocker{}
	q, in := t.next()
	switch {
	case q != nil:
		return true, t.fire(ctx, q)
	case in != nil && (t.slow == nil || t.slow.admits(in)):
		t.untilPage--
		return true, t.handle(ctx, in)
	case putOff != nil, t.atEnd() && t.putOffQueue() != nil:
		return true, t.fire(ctx, t.putOffQueue())
	case t.commit.Busy, t.timeIsDue():
		t.publishTime()
		return true, nil
	}
	return false, nil
}

// next moves event time as far as it can go, and returns the queue to fire or else the input to handle, if any.
func (t *Task) next() (*queue, *input) {
	if t.stage.Timed {
		t.advance()
		if t.reached < t.watermark {
			if table := t.awaitedByWhatIsDue(); table != nil {
				return nil, t.loadTables(blocker{table, awaitsUpdates})
			}
		}
		if q := t.dueQueue(false, t.watermark); q != nil {
			return q, nil
		}
		t.reached = t.watermark
	}
	if q := t.dueQueue(true, t.wallClock); q != nil {
		return q, nil
	}
	return nil, t.pick()
}

// Inspect runs f as a call that is then undone. It must be called between steps.
func (t *Task) Inspect(ctx context.Context, f func(*Call)) error {
	t.call.begin(ctx, ResultAt(t.call.Watermark()))
	defer t.call.undo()
	return t.call.invoke(func() error {
		f(&t.call)
		return nil
	})
}

// Trim gives back what a task that has nothing to do need not hold. It reports whether to call it again now and then.
func (t *Task) Trim() (again bool) { return t.store.Trim() }

// CloseFeeds ends the feeds that the task has opened itself. It belongs to the goroutine that steps the task.
func (t *Task) CloseFeeds() {
	for _, h := range t.handovers {
		h.search.stop()
	}
}

// Halt stops the task at once: a call in progress will count for nothing, and slow calls are cancelled. The work
// finished so far can still be sealed.
func (t *Task) Halt() {
	t.store.Close()
	if t.slow != nil {
		t.haltSlowCalls()
	}
}
