package beside

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/groupflags"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// leavePatience bounds the request to leave the group.
const leavePatience = 3 * time.Second

// Worker is one process's part in the group of a sink or a source, which has a single stage.
// Fill in the fields, then call [Worker.Observe], and then [Worker.Serve].
type Worker struct {
	Config          worker.Config
	Group, Instance string
	Log             *slog.Logger
	// Stage is "sink" or "source". Topic is the one whose offsets its tasks commit.
	Stage, Topic string
	// Partitions counts the stage's tasks, and Tasks describes those that run here. Neither may block.
	Partitions func() int32
	Tasks      func() []observe.Task
	// Stopped ends when Stop is called, which makes Serve return the cause.
	Stopped context.Context
	Stop    context.CancelCauseFunc

	metrics  *observe.Metrics
	peer     *peers.Port
	client   *kgo.Client // set before member
	member   atomic.Pointer[coordinator.Member]
	draining atomic.Bool
}

// Duties are what a worker does while it is a member.
type Duties struct {
	Client  *kgo.Client
	Options []kgo.Opt // for the member's own client
	// Task is called as by [coordinator.Member.Serve]. It must not return before its context has ended.
	Task func(context.Context, *coordinator.Member, coordinator.TaskID, coordinator.Tenure)
	// Watch, if set, runs beside the tasks until its context ends.
	Watch func(context.Context, *coordinator.Member)
}

// Serve runs the tasks that the group gives this worker. It returns when ctx ends, when the worker is stopped or,
// under UntilEnd, when every task is done.
func (w *Worker) Serve(ctx context.Context, duties Duties) error {
	if w.Stopped.Err() != nil {
		return context.Cause(w.Stopped)
	}
	// The member outlives ctx, since tasks commit what they have finished when that ends.
	background, cancel := context.WithCancel(context.Background())
	defer cancel()
	member, err := coordinator.Join(background, coordinator.Config{
		Group: w.Group, Instance: w.Instance, Client: duties.Options, SessionTimeout: w.Config.SessionTimeout,
		Report: w.report, OnRound: w.metrics.Round, Logger: w.Log,
	})
	if err != nil {
		return err
	}
	defer member.Close()
	w.client = duties.Client
	w.member.Store(member)
	defer w.member.Store(nil)

	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	context.AfterFunc(w.Stopped, stopServing)
	context.AfterFunc(serving, func() { w.draining.Store(true) })
	neighbours := peers.Watcher{
		Member: member, Own: w.peer, KeepsMembership: w.Config.InstanceID != "", SessionTimeout: w.Config.SessionTimeout, Log: w.Log,
	}
	var services sync.WaitGroup
	services.Go(func() { _ = neighbours.Run(background) })
	services.Go(func() { w.logWaits(serving) })
	if duties.Watch != nil {
		services.Go(func() { duties.Watch(serving, member) })
	}
	if w.Config.UntilEnd {
		services.Go(func() { awaitEnd(serving, member); stopServing() })
	}
	err = member.Serve(serving, func(ctx context.Context, id coordinator.TaskID, tenure coordinator.Tenure) error {
		duties.Task(ctx, member, id, tenure)
		return nil
	})
	stopServing()
	if err = groupflags.Explain(err, w.Config.SessionTimeout); err == nil {
		err = context.Cause(w.Stopped)
	}
	restarts := w.Config.InstanceID != "" && err == nil && ctx.Err() != nil
	if !restarts && !errors.Is(err, coordinator.ErrTwin) {
		w.leave(member)
	}
	cancel()
	services.Wait()
	return err
}

func (w *Worker) leave(member *coordinator.Member) {
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	if err := member.Leave(ctx); err != nil {
		w.Log.Warn("could not leave the group; its session will run out", "error", err)
	}
}

// awaitEnd returns when every task has reached its end, or ctx has ended.
func awaitEnd(ctx context.Context, member *coordinator.Member) {
	for ctx.Err() == nil {
		view, changed := member.View()
		if len(view.Done) > 0 {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (w *Worker) report(*coordinator.View) coordinator.Report {
	r := coordinator.Report{
		Stages:  []coordinator.Stage{{Name: w.Stage, Topics: []string{w.Topic}, Partitions: w.Partitions()}},
		Address: w.peer.Address, Rack: w.Config.Rack, KeepMembership: w.Config.InstanceID != "", Draining: w.draining.Load(),
	}
	for _, t := range w.Tasks() {
		if t.Running != nil && t.Running.Done {
			r.Done = append(r.Done, coordinator.TaskID{Stage: w.Stage, Partition: t.Status.Partition})
		}
	}
	return r
}
