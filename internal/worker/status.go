package worker

import (
	"slices"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// maxWaitingBytes cuts what a task waits for, which may quote a user's error of any length.
const maxWaitingBytes = 500

// account is what the worker says of itself at /status.
func (p *process) account(history bool) status.Worker {
	m := p.metrics.monitor
	s := status.Worker{
		Job: p.config.Job, Instance: p.instance, Address: p.address, Rack: p.config.Rack, Started: m.started.UTC(), Unready: m.unready(),
		Committed: m.committed.Load(), Uncommitted: m.uncommitted.Load(), DeadLetters: m.dead.Load(), Tasks: m.tasks(time.Now()),
	}
	for _, step := range p.plan.Steps {
		s.Steps = append(s.Steps, status.Step{Stage: step.Stage, Kind: step.Kind, Name: step.Name, After: step.After})
	}
	if w := p.current.Load(); w != nil {
		view, _ := w.member.View()
		s.Generation, s.Members, s.Leader, s.Stages = view.Generation, view.Members, view.Leader, w.stageAccounts()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.Rounds = slices.Clone(m.rounds); history {
		s.History = slices.Clone(m.history)
	}
	return s
}

func (w *worker) stageAccounts() (stages []status.Stage) {
	for _, stage := range w.plan.Stages {
		s := status.Stage{Name: stage.Name, Partitions: w.layout.Load().stages[stage.Name].partitions}
		for _, table := range stage.Tables {
			if !strings.Contains(table.Name, "/") {
				s.Tables = append(s.Tables, table.Name)
			}
		}
		stages = append(stages, s)
	}
	return stages
}

// liveRoles lists the roles that have not been told to end.
func (p *process) liveRoles() []*role {
	w := p.current.Load()
	if w == nil {
		return nil
	}
	return slices.DeleteFunc(w.supervisor.snapshot(), func(r *role) bool { return r.ctx.Err() != nil })
}

func (m *monitor) tasks(now time.Time) []status.Task {
	tasks := []status.Task{}
	for _, r := range m.liveRoles() {
		t := m.task(r, now)
		m.mu.Lock()
		if at, watched := m.progress[r.id]; watched {
			t.StalledSeconds = at.stalled.Seconds()
		}
		m.mu.Unlock()
		tasks = append(tasks, t)
	}
	return tasks
}

func (m *monitor) task(r *role, now time.Time) status.Task {
	t := r.phaseAccount(now)
	a := r.running.Load()
	if a == nil {
		return t
	}
	for i, in := range *a.committed.Load() {
		listed, _ := m.ends.Load().Lookup(in.Topic, r.id.Partition)
		t.Lag += max(0, max(a.cursors[i].Ends().High, listed.Offset)-in.Offset)
	}
	progress := a.task.Progress()
	t.TimeAwaits = a.task.TimeAwaits()
	if t.Lag > 0 && progress.Timestamp >= 0 {
		t.LagSeconds = max(0, now.Sub(time.UnixMilli(progress.Timestamp)).Seconds())
	}
	// JSON has no way to write a year of more than four digits.
	if at := time.UnixMilli(progress.Watermark).UTC(); progress.Watermark != task.Never && at.Year() > 0 && at.Year() <= 9999 {
		t.Watermark = at
	}
	return t
}

func (r *role) phaseAccount(now time.Time) status.Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := status.Task{Stage: r.id.Stage, Partition: r.id.Partition, State: r.phase, Warm: r.warm.Load(), Waiting: r.waiting}
	if r.tenure == 0 {
		t.State = status.Standby // Even while it starts, so that nobody takes it for the owner.
	}
	if len(t.Waiting) > maxWaitingBytes {
		t.Waiting = strings.ToValidUTF8(t.Waiting[:maxWaitingBytes], "") + "…"
	}
	if t.Waiting != "" {
		t.WaitingSeconds = max(0, now.Sub(r.waitingSince).Seconds())
	}
	if r.phase != status.Running {
		t.Restored, t.RestoreLag, t.RestoreSeconds = r.restore.at-r.restore.from, max(0, r.restore.to-r.restore.at), r.restore.left(now).Seconds()
	}
	return t
}
