package worker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/commit"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/progress"
	"github.com/lockstep-streams/lockstep/internal/restore"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/takeover"
	"github.com/lockstep-streams/lockstep/state"
)

// patienceBeforeLog is how long a task waits for something before the log says so.
const patienceBeforeLog = 2 * time.Second

// duty is what a worker is to do for one task. When any part changes, the role starts again.
type duty struct {
	stage  *layout.Stage
	tenure coordinator.Tenure // zero for a standby
	epoch  *commit.Epoch      // nil for a standby
}

func (d duty) owns() bool { return d.tenure != 0 }

// roleEnv is what all of a worker's roles work with.
type roleEnv struct {
	job          layout.Job
	deadLetters  bool
	maxCallBytes int
	callMemory   *calls.Budget
	callPatience time.Duration // for the slow calls in flight, when a task is handed over

	layouts   *layout.Keeper
	takeovers *takeover.Kafka
	restorer  *restore.Restorer
	globals   *restore.Globals
	inputs    *fetch.Fetcher
	searches  *fetch.Fetcher // reads inputs a second time
	upstream  *progress.Watcher
	untilEnd  *untilEnd
	cores     chan struct{} // see [timeSlice]
	allRead   func(feature string) bool

	metrics  *observe.Metrics
	log      *slog.Logger
	trouble  *failure.Log
	stop     func(error)
	onChange func() // wakes the supervisor
}

// role is one goroutine's spell of duty for one task.
type role struct {
	env      *roleEnv
	id       coordinator.TaskID
	duty     duty
	log      *slog.Logger
	ctx      context.Context
	cancel   context.CancelFunc
	activity activity

	// previous is the role that must end before this one begins, since one writes to a copy at a time.
	previous atomic.Pointer[role]
	flushed  chan struct{} // closed once nothing more of the role's will commit or be saved
	ended    chan struct{} // closed once its last call has returned too

	restoredTo atomic.Int64
	warm       atomic.Bool
	running    atomic.Pointer[active]
	draining   sync.Once
}

func startRole(env *roleEnv, id coordinator.TaskID, d duty, previous *role) *role {
	r := &role{env: env, id: id, duty: d, log: env.log.With("task", id.String()), flushed: make(chan struct{}), ended: make(chan struct{})}
	r.activity.enter(status.Starting)
	parent := context.Background()
	if d.owns() {
		parent = d.epoch.Context()
	}
	r.ctx, r.cancel = context.WithCancel(parent)
	if previous != nil {
		r.previous.Store(previous)
		r.restoredTo.Store(previous.position())
		r.warm.Store(previous.warm.Load())
	}
	go r.run()
	return r
}

func (r *role) run() {
	markFlushed := sync.OnceFunc(func() {
		close(r.flushed)
		r.env.onChange()
	})
	r.awaitPrevious(markFlushed)
	var err error
	switch {
	case r.ctx.Err() != nil:
	case r.duty.owns():
		err = r.own(markFlushed)
	default:
		err = r.standBy()
	}
	if err != nil && (r.ctx.Err() == nil || failure.IsFatal(err)) {
		r.env.stop(err)
	}
	r.cancel()
	markFlushed()
	close(r.ended)
	r.env.onChange()
}

// drain ends the role, after a while in which the slow calls that it has started may finish.
func (r *role) drain() {
	r.draining.Do(func() {
		if a := r.running.Load(); a != nil && a.task.Drain() {
			time.AfterFunc(r.env.callPatience, r.cancel)
		} else {
			r.cancel()
		}
	})
}

func (r *role) awaitPrevious(markFlushed func()) {
	previous := r.previous.Load()
	if previous == nil {
		return
	}
	r.activity.await("the last commit of its previous run")
	<-previous.flushed
	r.activity.await("a call from its previous run to return")
	select {
	case <-previous.ended:
	case <-r.ctx.Done():
		markFlushed() // The task can be released, however long that call takes.
		<-previous.ended
	}
	r.previous.Store(nil)
}

// standBy keeps the task's copy close to the end of its changelog.
func (r *role) standBy() error {
	_, err := failure.RetryUntilFatal(r.ctx, r.activity.setback, func() (none struct{}, err error) {
		err = r.env.restorer.Follow(r.ctx, r.target())
		if r.ctx.Err() == nil {
			r.warm.Store(false)
		}
		return none, err
	})
	return err
}

func (r *role) target() restore.Target {
	stage := r.duty.stage
	return restore.Target{Changelog: stage.Changelog, Partition: r.id.Partition, Stateful: stage.Spec.Stateful(), Watcher: r, Log: r.log}
}

func (r *role) source() state.Source {
	return r.env.restorer.Source(r.duty.stage.Changelog, r.id.Partition)
}

// position is how far the role is in its changelog.
func (r *role) position() int64 {
	if a := r.running.Load(); a != nil {
		return a.commits.Position()
	}
	return r.restoredTo.Load()
}

// done reports whether the task has reached its ends, and that is committed.
func (r *role) done() bool {
	a := r.running.Load()
	return a != nil && a.commits.Done()
}

// Reading implements [restore.Watcher].
func (r *role) Reading() {
	if r.duty.owns() {
		r.activity.enter(status.Restoring)
	} else {
		r.activity.enter(status.Standby)
	}
}

// Waiting implements [restore.Watcher].
func (r *role) Waiting(reason string) { r.activity.await(reason) }

// Progressed implements [restore.Watcher].
func (r *role) Progressed(p restore.Progress, records int, warm bool) {
	r.env.metrics.Restored(r.id.Stage, records)
	r.restoredTo.Store(p.At)
	r.activity.restored(p)
	wasWarm := r.warm.Swap(warm)
	if warm && !wasWarm {
		r.env.onChange()
	}
	if left := p.Left(time.Now()); !warm && records > 0 && left > 0 && time.Since(p.Since) > time.Second {
		r.env.trouble.Info("restoring", "task", r.id.String(), "percent", 100*(p.At-p.From)/(p.To-p.From), "left", left.Round(100*time.Millisecond))
	}
}

// look logs a wait that drags on, and returns for how long the call in progress has been seen running.
func (r *role) look(now time.Time) time.Duration {
	var call uint64
	if a := r.running.Load(); a != nil {
		call = cmp.Or(a.task.OverdueCall(), a.task.Progress().Call)
		r.activity.heldUp(a.holdup())
	}
	if reason, waited := r.activity.wait(now); reason != "" && waited > patienceBeforeLog && r.ctx.Err() == nil {
		r.env.trouble.Warn("a task is waiting", "task", r.id.String(), "for", reason, "since", waited.Round(time.Second))
	}
	return r.activity.sawCall(call)
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
