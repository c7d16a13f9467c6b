package observe

import (
	"slices"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Account is what the worker says of itself at /status.
func (m *Monitor) Account(history bool) status.Worker {
	c, worker := m.config, m.config.Look()
	s := status.Worker{
		Job: c.Job, Instance: c.Instance, Address: c.Address, Rack: c.Rack, Started: m.started.UTC(), Unready: m.unready(worker),
		Committed: m.committed.Load(), Uncommitted: m.uncommitted.Load(), DeadLetters: m.dead.Load(), Tasks: m.tasks(worker, time.Now()),
	}
	for _, step := range c.Plan.Steps {
		s.Steps = append(s.Steps, status.Step{Stage: step.Stage, Kind: step.Kind, Name: step.Name, After: step.After})
	}
	if worker != nil {
		s.Generation, s.Members, s.Leader = worker.View.Generation, worker.View.Members, worker.View.Leader
		s.Stages = stageAccounts(worker.Layout)
		s.Outline, s.AwaitsRollout = c.Plan.Outline(), worker.View.Waiting
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Rounds = slices.Clone(m.rounds)
	if history {
		s.History = slices.Clone(m.history)
	}
	return s
}

func stageAccounts(l *layout.Layout) (stages []status.Stage) {
	for _, stage := range l.Job.Plan.Stages {
		s := status.Stage{Name: stage.Name, Partitions: l.Stages[stage.Name].Partitions}
		for _, table := range stage.Tables {
			if !strings.Contains(table.Name, "/") {
				s.Tables = append(s.Tables, table.Name)
			}
		}
		stages = append(stages, s)
	}
	return stages
}

func (m *Monitor) tasks(worker *Snapshot, now time.Time) []status.Task {
	m.mu.Lock()
	defer m.mu.Unlock()
	tasks := []status.Task{}
	for _, t := range worker.tasks() {
		account := m.withLag(t, now)
		account.StalledSeconds = m.progress[t.id()].stalled.Seconds()
		account.Busy, account.Steps = m.busyTime(t)
		tasks = append(tasks, account)
	}
	return tasks
}

// withLag adds to a task's status how far it is behind, in offsets and in time.
func (m *Monitor) withLag(t Task, now time.Time) status.Task {
	account := t.Status
	if t.Running == nil {
		return account
	}
	for _, in := range t.Running.Inputs {
		listed, _ := m.ends.Load().Lookup(in.Topic, account.Partition)
		end := max(in.Ends.High, listed.Offset)
		account.Lag += max(0, end-in.Committed)
	}
	progress := t.Running.Progress
	if account.Lag > 0 && progress.Timestamp >= 0 {
		account.LagSeconds = max(0, now.Sub(time.UnixMilli(progress.Timestamp)).Seconds())
	}
	// JSON has no way to write a year of more than four digits.
	if at := time.UnixMilli(progress.Watermark).UTC(); progress.Watermark != task.Never && at.Year() > 0 && at.Year() <= 9999 {
		account.Watermark = at
	}
	return account
}
