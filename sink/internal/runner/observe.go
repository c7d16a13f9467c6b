package runner

import (
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/status"
	jobtask "github.com/lockstep-streams/lockstep/internal/task"
)

func (w *sinkWorker) accounts() (tasks []observe.Task) {
	for _, t := range w.running() {
		tasks = append(tasks, t.account())
	}
	return tasks
}

func (t *task) account() observe.Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	account := observe.Task{Status: status.Task{Stage: stageName, Partition: t.id.Partition, State: status.Starting}}
	t.wait.Show(&account.Status)
	if len(t.lanes) == 0 {
		return account
	}
	account.Status.State, account.Status.Warm = status.Running, true
	account.Running = &observe.Running{Done: t.done.Load(), Progress: jobtask.Progress{Watermark: jobtask.Never, Timestamp: t.timestamp.Load()}}
	for _, l := range t.lanes {
		account.Running.Inputs = append(account.Running.Inputs, observe.Input{Topic: l.topic.Name, Committed: l.next.Load(), Ends: l.cursor.Ends()})
	}
	return account
}
