package task

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/btree"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/diagnosis"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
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

// New prepares a task. It must be halted in the end.
func New(env Env) (*Task, error) {
	t := &Task{
		env: env, stage: env.Stage, store: env.Copy.NewStore(), commit: env.Start, rekeys: map[*graph.Input]*rekey{},
		tracer: TracerOf(env.Plan), now: env.Now(), stride: 1, wallClock: Never,
		watermark: Never, reached: Never, finishedTime: Never, movedAt: env.Moment(),
	}
	t.meter.Init(env.Plan)
	t.shownTime.Store(Never)
	t.lastTime.Store(Never)
	t.call = newCall(t, t.stage)
	if err := cmp.Or(t.recordTypes(), t.openTables()); err != nil {
		t.store.Close()
		return nil, err
	}
	t.openInputs()
	if err := t.openSlowCalls(); err != nil {
		t.store.Close()
		return nil, err
	}
	t.stage.NoteRekeyRules(&t.commit)
	t.openTime()
	if t.env.NeedsCommit || env.Start.Number == 0 {
		t.finish(nil, 0)
	}
	return t, nil
}

// recordTypes puts this build's types into the task's commits. If they differ from the last commit's it asks for a
// commit at once. Otherwise a quiet task would skip a release, and take its change and the next for a rename.
func (t *Task) recordTypes() (err error) {
	if t.commit.Types, _, err = t.stage.FollowTypes(t.env.Start); err != nil {
		return failure.Mark(failure.Fatal, err)
	}
	if t.stage.WritesTags() {
		t.commit.Require(changelog.Versions)
	}
	t.env.NeedsCommit = t.env.NeedsCommit || !maps.Equal(t.commit.Types, t.env.Start.Types)
	return nil
}

func (t *Task) openTables() error {
	t.commit.Stage, t.commit.Tables, t.commit.Settings = t.stage.Name, map[string]string{}, t.stage.Settings()
	for _, spec := range t.stage.Tables {
		table, err := t.store.Table(spec.Name, spec.Shape == graph.QueueShape)
		if err != nil {
			return err
		}
		t.tables, t.commit.Tables[spec.Name] = append(t.tables, table), spec.Shape
	}
	for _, spec := range t.stage.Queues {
		q := &queue{Queue: spec, table: t.tables[spec.Index], fire: newFire(spec, &t.call), head: btree.NewOrderedG[string](16)}
		if _, _, err := q.first(); err != nil {
			return err
		}
		t.queues = append(t.queues, q)
		if _, existed := t.env.Start.Tables[spec.Name]; spec.Starts && !existed && t.env.Start.Number > 0 {
			t.call.Enqueue(spec, 0, nil, nil)
			t.env.NeedsCommit = true
		}
	}
	return t.openRetired()
}

func (t *Task) openInputs() {
	t.commit.Inputs = append(ownLines[changelog.Input](), t.commit.Inputs...)
	nextHandover := len(t.commit.Inputs) - len(t.naming().Handovers(t.stage))
	for i := range nextHandover {
		at := &t.commit.Inputs[i]
		in := &input{at: at, call: &t.call, feed: t.env.Feeds[i], watermark: Never, end: End{Offset: Forever}, lastSeen: at.Offset, activeAt: t.now}
		t.inputs = append(t.inputs, in)
		if i < len(t.stage.Inputs) {
			t.declare(in, t.stage.Inputs[i])
		}
		if in.Input != nil && t.naming().Handover(in.Input) != "" {
			t.openHandover(in, i, nextHandover)
			nextHandover++
		}
	}
}

func (t *Task) naming() graph.Naming {
	return graph.Naming{Job: t.env.Job, Generation: t.env.Generation}
}

func (t *Task) declare(in *input, spec *graph.Input) {
	in.Input, in.reader, in.keepsTime = spec, newReader(spec, &t.call), spec.KeepsTime()
	in.at.Fills, in.at.Rewound = append([]string{}, spec.Fills...), false
	if in.keepsTime && len(in.at.Watermarks) > 0 {
		in.watermark = slices.Min(in.at.Watermarks)
	}
	in.at.Watermarks = nil
	if in.keepsTime {
		in.at.Watermarks = append(ownLines[int64](), in.watermark)
	}
	if spec.SendsTime() || spec.AwaitsWriters() {
		in.upstream = &upstream{latest: t.env.Upstream.Report(spec), senders: ownLines[int64]()}
	}
	if spec.Lookup {
		t.lookups = append(t.lookups, in)
	}
	t.mayWait = t.mayWait || spec.Lookup || spec.SendsTime()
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

// undoFailed undoes a failed call, and reports whether to dead-letter it. If not, a nil error means that it will be retried.
func (t *Task) undoFailed(ctx context.Context, cause error, place string) (setAside bool, err error) {
	t.call.undo()
	t.call.failSpan(cause)
	defer func() {
		if !setAside {
			t.call.endSpan(Undone)
		}
	}()
	switch verdict := failure.KindOf(cause); {
	case ctx.Err() != nil:
		return false, ctx.Err() // Being cancelled is neither success nor the record's fault.
	case verdict == failure.Retryable:
		if !t.Retrying() {
			t.retries = 0
		}
		t.retries++
		pause := calls.Pause(t.retries)
		t.now = t.env.Now()
		t.retryAt, t.retryCause = t.now.Add(pause), fmt.Errorf("%s: %w", place, cause)
		t.env.Logger.Warn("retrying", "error", t.retryCause, "in", pause)
		return false, nil
	case verdict == failure.Fatal:
		return false, fmt.Errorf("%s: %w", place, cause)
	case verdict == failure.BadRecord && !t.env.DeadLetters:
		return false, fmt.Errorf("%s: %w; mend the job, or run it with --on-error dlq to set the record aside", place, cause)
	}
	return true, nil
}

// neverSetAside stops the job over a failure that would be a dead letter. A view that skipped a change would be wrong
// from then on.
func neverSetAside(err error) error {
	if failure.KindOf(err) > failure.Rejected {
		return err
	}
	return failure.Refuse("%w; a view cannot skip a change, so mend the job, and it goes on from here", err)
}

// deadLetter adds a dead letter to the call. If the original is too large to keep, the letter only points to it.
func (t *Task) deadLetter(letter deadletter.Letter, r *Output, cause error) error {
	c := &t.call
	if letter.Topic == "" {
		letter.Partition = t.env.Partition
	}
	letter.Stage, letter.Error, letter.FailedAt = t.stage.Name, cause.Error(), t.env.Now().UTC()
	topic, err := t.env.Topic(c.ctx, names.DeadLetters(t.env.Job))
	if err != nil {
		return err
	}
	r.Headers, r.Timestamp, r.Partition = letter.Attach(r.Headers), Never, t.env.Partition%topic.Partitions.Load()
	err = c.out.add(topic, r)
	if err != nil {
		letter.Omitted, r.Value = true, nil
		r.Headers = letter.Attach(nil)
		err = c.out.add(topic, r)
	}
	if err != nil {
		r.Key = nil // It goes last, since letters are chosen by it.
		err = c.out.add(topic, r)
	}
	if err != nil {
		return fmt.Errorf("writing a dead letter: %w", err)
	}
	c.counts.Dead++
	return nil
}

// SetEnd makes an input stop.
func (t *Task) SetEnd(input int, end End) {
	if input >= len(t.inputs) {
		return // A handover topic ends with its input.
	}
	if in := t.inputs[input]; in.end != end {
		in.end, in.endSeen = end, t.env.Moment()
	}
}

func (t *Task) atEnd() bool {
	return !slices.ContainsFunc(t.inputs, func(in *input) bool { return !t.atRest(in) })
}

// Done reports, after Step has returned false, whether the task has reached its ends and has nothing left to do.
// Its finished work may still await a commit.
func (t *Task) Done() bool { return t.atEnd() && !t.Retrying() && !t.awaitsEffects() }

// Wait says, after Step has returned false, when to call it again at the latest (zero is never), and what holds
// the task up, unless it has simply handled all that there is.
func (t *Task) Wait() (until time.Time, reason string) {
	until, reason = t.waitInTurn()
	for _, h := range t.handovers {
		until = earlier(until, h.nextSearchTick())
	}
	if t.slow != nil {
		callsAt, callsReason := t.slow.wait(t.env.Partition)
		until, reason = earlier(until, callsAt), cmp.Or(reason, callsReason)
	}
	if reason == "" && t.awaitsEffects() && t.atEnd() {
		reason = "the results of its effects"
	}
	return until, reason
}

// PausedUntil is the first moment for which a retry or a rate limit waits, or zero. Call it after Step has returned false.
func (t *Task) PausedUntil() (until time.Time) {
	if t.slow != nil {
		until, _ = t.slow.wait(t.env.Partition)
	}
	if t.pausing() {
		return earlier(until, t.retryAt)
	}
	return until
}

func (t *Task) waitInTurn() (until time.Time, reason string) {
	if t.pausing() {
		return t.retryAt, "retrying: " + t.retryCause.Error()
	}
	if t.blocker.input != nil {
		reason = t.blocker.describe(t.env.Partition)
	}
	for _, in := range t.inputs {
		if t.blocker.input != nil && t.blocker.input != in {
			continue
		}
		reason = cmp.Or(in.handover.awaited(), reason)
		if !in.atEnd() && in.at.Offset >= in.ends.Stable && in.ends.Stable < in.ends.High {
			reason = fmt.Sprintf("an open transaction at offset %d of %s[%d]", in.ends.Stable, in.at.Topic, t.env.Partition)
		}
	}
	return t.nextTick(), reason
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
