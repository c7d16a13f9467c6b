package worker

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/query"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// snapshot implements [observe.Config.Look]. The worker is nil while none is running.
func (w *worker) snapshot() *observe.Snapshot {
	if w == nil {
		return nil
	}
	view, _ := w.member.View()
	s := &observe.Snapshot{
		View: view, Layout: w.layouts.Current(), Client: w.client,
		Stopping: w.stopCtx.Err() != nil, Draining: w.supervisor.draining.Load(), Finished: map[string]bool{},
		Unchecked: view.Waiting && !w.rollout.checked.Load(),
	}
	for name := range s.Layout.Stages {
		s.Finished[name] = w.untilEnd.finished(name)
	}
	now := time.Now()
	for _, r := range w.supervisor.allRoles() {
		if r.ctx.Err() == nil {
			s.Tasks = append(s.Tasks, r.snapshot(now))
		}
	}
	return s
}

func (r *role) snapshot(now time.Time) observe.Task {
	t := observe.Task{Status: r.activity.account(now), Position: r.position()}
	t.Status.Stage, t.Status.Partition, t.Status.Warm = r.id.Stage, r.id.Partition, r.warm.Load()
	if !r.duty.owns() {
		t.Status.State = status.Standby // Even while it starts, so that nobody takes it for the owner.
	}
	a := r.running.Load()
	if a == nil {
		return t
	}
	t.Status.TimeAwaits = a.task.TimeAwaits()
	for _, c := range a.task.CallStats() {
		t.Status.Calls = append(t.Status.Calls, status.Calls{
			Step: c.Name, InFlight: c.InFlight, Waiting: c.Waiting, Ended: c.Ended, Failed: c.Failed, Seconds: c.Time.Seconds(),
		})
	}
	t.Running = &observe.Running{
		Progress: a.task.Progress(), Done: a.commits.Done(), Saved: a.copy.Position().Next, Saving: a.commits.Saving(), DiskBytes: a.copy.DiskBytes,
		Meter: a.task.Meter(),
	}
	for i, in := range a.commits.Committed() {
		t.Running.Inputs = append(t.Running.Inputs, observe.Input{Topic: in.Topic, Committed: in.Offset, Ends: a.cursors[i].Ends()})
	}
	return t
}

// forQueries implements [query.Config.Local]. The worker is nil while none is running.
func (w *worker) forQueries() *query.Local {
	if w == nil {
		return nil
	}
	offsets := func(ctx context.Context, topic topics.Info) (layout.Offsets, error) {
		return layout.CommittedOffsets(ctx, w.group, topic)
	}
	return &query.Local{Layout: w.layouts.Current(), Readable: w.readable, Offsets: offsets}
}

// readable implements [query.Local.Readable].
func (w *worker) readable(id coordinator.TaskID, stale bool) *state.Copy {
	r := w.supervisor.role(id)
	if r == nil || r.ctx.Err() != nil && !stale {
		return nil
	}
	if a := r.running.Load(); a != nil {
		return a.copy
	}
	// A copy that is being rebuilt has stopped being warm by the time that it first has a record.
	if held := w.db.Find(r.source()); stale && held != nil && held.Position().Last != nil && r.warm.Load() {
		return held
	}
	return nil
}
