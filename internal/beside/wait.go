package beside

import (
	"context"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// patienceBeforeLog is how long a task waits for something before the log says so. An upload may well take seconds.
const patienceBeforeLog = 5 * time.Second

// Wait is what holds a task up. The zero value is ready, and safe for concurrent use.
type Wait struct {
	mu    sync.Mutex
	what  string
	since time.Time
}

// Set says what the task waits for, or with "" that it goes on.
func (w *Wait) Set(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.what == "" {
		w.since = time.Now()
	}
	w.what = what
}

// Show adds the wait to a task's status.
func (w *Wait) Show(task *status.Task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.what != "" {
		task.Waiting, task.WaitingSeconds = w.what, time.Since(w.since).Seconds()
	}
}

// logWaits tells of the waits that drag on, until ctx ends.
func (w *Worker) logWaits(ctx context.Context) {
	log := failure.NewLog(w.Log)
	for loop.Sleep(ctx, time.Second) {
		for _, t := range w.Tasks() {
			if waited := time.Duration(t.Status.WaitingSeconds) * time.Second; waited >= patienceBeforeLog {
				log.Warn("a task is waiting", "partition", t.Status.Partition, "for", t.Status.Waiting, "since", waited)
			}
		}
	}
}
