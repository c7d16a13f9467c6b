package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/status"
	jobtask "github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
)

// A task is one tenure of the source.
type task struct {
	*sourceWorker
	member *coordinator.Member
	id     coordinator.TaskID
	tenure coordinator.Tenure
	pace   *pace
	end    pgoutput.LSN // under UntilEnd, once it is known

	running, done atomic.Bool
	timestamp     atomic.Int64 // of the last record that has committed
	unread        atomic.Int64 // tables
	wait          beside.Wait
}

// runTask returns when ctx has ended.
func (w *sourceWorker) runTask(ctx context.Context, member *coordinator.Member, id coordinator.TaskID, tenure coordinator.Tenure) {
	t := &task{sourceWorker: w, member: member, id: id, tenure: tenure, pace: newPace(w.config.Memory)}
	t.timestamp.Store(-1)
	w.task.Store(t)
	defer w.task.Store(nil)
	err := w.persist(ctx, func(ctx context.Context) error {
		err := catalog.Explain(t.attempt(ctx))
		if err != nil {
			t.waitFor("a retry after: " + termtext.Safe(fmt.Sprintf("%.2000s", err.Error())))
		}
		return err
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		w.host.Stop(err)
	default:
		t.done.Store(true)
		member.RequestRound(coordinator.CauseDone)
	}
	<-ctx.Done()
}

// attempt takes the source over, and runs it until something fails or it has reached its end.
func (t *task) attempt(ctx context.Context) error {
	j, stored, err := t.openJournal(ctx)
	if err != nil {
		return err
	}
	defer j.close()
	f := &feed{task: t, journal: j, Translator: translate.New(stored.Position, t.log)}

	feeding, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	var committer sync.WaitGroup
	var uncommitted error
	committer.Go(func() {
		uncommitted = j.run(ctx)
		stopFeeding()
	})
	err = catalog.Explain(f.run(feeding, stored))
	close(j.batches)
	committer.Wait()
	if uncommitted != nil {
		return uncommitted
	}
	if failure.IsRefusal(err) {
		// A worker that was frozen may find the slot moved by its successor. Only the owner's findings count.
		if lost := j.proveOwner(ctx); lost != nil && !errors.Is(lost, errNothingStored) {
			return lost
		}
	}
	return err
}

// waitFor says what holds the task up, or that nothing does.
func (t *task) waitFor(what string) {
	t.wait.Set(what)
	if what == "" {
		t.running.Store(true)
	}
}

func (w *sourceWorker) accounts() []observe.Task {
	t := w.task.Load()
	if t == nil {
		return nil
	}
	account := observe.Task{Status: status.Task{Stage: stageName, State: status.Starting}}
	t.wait.Show(&account.Status)
	if t.running.Load() || t.done.Load() {
		account.Status.State, account.Status.Warm = status.Running, true
		account.Running = &observe.Running{Done: t.done.Load(), Progress: jobtask.Progress{Watermark: jobtask.Never, Timestamp: t.timestamp.Load()}}
	}
	return []observe.Task{account}
}
