package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/failure"
	jobtask "github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// stuckLooks is how often a call is looked at within --stuck-after. Looks are counted, and not time, since a process
// that was frozen was not stuck.
const stuckLooks = 4

// errNewRedrive ends an attempt in good order, so that the next one also reads the redrive topic.
var errNewRedrive = errors.New("letters were sent back")

// A task is one tenure of one partition.
type task struct {
	*sinkWorker
	member *coordinator.Member
	id     coordinator.TaskID
	tenure coordinator.Tenure
	log    *slog.Logger
	wake   chan struct{}

	calls     atomic.Uint64 // odd during a call of the user's code
	timestamp atomic.Int64  // of the last record that was read
	done      atomic.Bool
	// doubted says that a refusal has had its second look.
	doubted bool
	// batchRecords is the size of the next batch for a database. It outlasts a failed attempt.
	batchRecords int

	wait beside.Wait

	mu    sync.Mutex
	lanes []*lane // of the latest attempt: the input, and then perhaps the redrive topic
}

// runTask returns when ctx has ended, and the task has committed what it had finished or is stuck.
func (w *sinkWorker) runTask(ctx context.Context, t *task, attempt func(context.Context, *task) error) {
	t.log, t.wake = w.log.With("partition", t.id.Partition), make(chan struct{}, 1)
	t.timestamp.Store(-1)
	t.batchRecords = firstBatch
	w.mu.Lock()
	w.tasks[t.id.Partition] = t
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.tasks, t.id.Partition)
	}()

	ended := make(chan error, 1)
	go func() { ended <- w.persist(ctx, func(ctx context.Context) error { return t.try(ctx, attempt) }) }()
	switch err := t.watchCalls(ended); {
	case ctx.Err() != nil:
	case err != nil:
		w.host.Stop(err)
	default:
		t.done.Store(true)
		t.member.RequestRound(coordinator.CauseDone)
	}
	<-ctx.Done()
}

func (t *task) try(ctx context.Context, attempt func(context.Context, *task) error) error {
	err := attempt(ctx, t)
	for errors.Is(err, errNewRedrive) {
		err = attempt(ctx, t)
	}
	if err != nil {
		t.wait.Set("a retry after: " + describe(err))
	}
	if ctx.Err() != nil && err != nil && !errors.Is(err, context.Canceled) && !errors.Is(context.Cause(ctx), coordinator.ErrTaskLost) {
		t.log.Warn("the last records did not land, and are left to the partition's next owner", "error", err)
	}
	return err
}

// watchCalls returns what the task ends with. It gives up on one that is stuck in the user's code.
func (t *task) watchCalls(ended <-chan error) error {
	look := time.NewTicker(max(t.config.StuckAfter/stuckLooks, time.Millisecond))
	defer look.Stop()
	var call uint64
	for seen := 0; seen <= stuckLooks; seen++ {
		select {
		case err := <-ended:
			return err
		case <-look.C:
		}
		if now := t.calls.Load(); now != call || now%2 == 0 {
			call, seen = now, 0
		}
	}
	return failure.Refuse("the function has been stuck on a record of %s[%d] for longer than --stuck-after (%v)", t.topic, t.id.Partition, t.config.StuckAfter)
}

// withGrace returns the context of work that should be finished even if ctx ends, unless the task was lost.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), coordinator.ErrTaskLost) {
			cancel()
		}
		time.AfterFunc(grace, cancel)
	})
	return work, func() { forget(); cancel() }
}

// reads lists the topics in which the task has a partition.
func (t *task) reads() []topics.Info {
	known := t.known.Load()
	if t.id.Partition < known.redrive.Partitions {
		return []topics.Info{known.input, known.redrive}
	}
	return []topics.Info{known.input}
}

// hasNewRedrive reports whether there is a redrive topic that the lanes lack.
func (t *task) hasNewRedrive(lanes []*lane) bool {
	redrive := t.known.Load().redrive
	return t.id.Partition < redrive.Partitions && lanes[len(lanes)-1].topic.ID != redrive.ID
}

// counted notes records whose fate has committed.
func (t *task) counted(landed, setAside int) {
	t.metrics.Committed(stageName, jobtask.Counts{In: uint64(landed + setAside), Out: uint64(landed), Dead: uint64(setAside)})
}

// describe makes an error, which may quote a record, into one short line.
func describe(err error) string { return termtext.Safe(fmt.Sprintf("%.2000s", err.Error())) }
