package progress

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/task"
)

const (
	// While time moves, the watcher looks every busyPause. It slows down to idlePause when nothing changes.
	busyPause = 50 * time.Millisecond
	idlePause = 250 * time.Millisecond

	// A task that asks is served after leastPause. Each look costs the brokers and every task something for each
	// partition, so the pause grows with their number.
	leastPause        = 10 * time.Millisecond
	pausePerPartition = 200 * time.Microsecond
)

// Unreported stands for the report on an input before the first look.
var Unreported = &task.Report{Time: task.Never}

// Watcher keeps a worker's reports fresh. It implements [task.Upstream].
type Watcher struct {
	tracker *Tracker
	reports atomic.Pointer[Reports]
	asked   chan struct{}

	mu      sync.Mutex
	changed chan struct{}
}

// NewWatcher takes a tracker, or nil for a job that needs none.
func NewWatcher(tracker *Tracker) *Watcher {
	w := &Watcher{tracker: tracker, asked: make(chan struct{}, 1), changed: make(chan struct{})}
	w.reports.Store(&Reports{})
	return w
}

// Report implements [task.Upstream].
func (w *Watcher) Report(in *graph.Input) *task.Report {
	if r := (*w.reports.Load())[in]; r != nil {
		return r
	}
	return Unreported
}

// Ask implements [task.Upstream].
func (w *Watcher) Ask() { loop.Signal(w.asked) }

// Changed returns a channel that is closed when the stage's tasks should next be stepped. It is nil if they get no reports.
func (w *Watcher) Changed(stage *graph.Stage) <-chan struct{} {
	if w.tracker == nil || !slices.ContainsFunc(w.tracker.inputs, func(in *graph.Input) bool { return in.Stage == stage }) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

// Run looks until ctx ends, or until failed returns an error for a look that did not succeed.
func (w *Watcher) Run(ctx context.Context, failed func(error) error) error {
	if w.tracker == nil {
		return nil
	}
	for pause, asked := busyPause, true; ; {
		reports, err := w.tracker.Look(ctx)
		if err != nil {
			if err := failed(err); err != nil || !loop.Sleep(ctx, busyPause) {
				return err
			}
			continue
		}
		pause = min(2*pause, idlePause)
		moved := w.publish(reports, asked)
		if moved {
			pause = busyPause
		}
		least := max(leastPause, time.Duration(w.tracker.Partitions())*pausePerPartition)
		loop.Sleep(ctx, least)
		select {
		case <-w.asked:
			asked = true
		case <-time.After(pause - least):
			asked = false
		case <-ctx.Done():
			return nil
		}
	}
}

// publish reports whether any time has moved. Tasks are woken only for that, or if one has asked.
func (w *Watcher) publish(reports Reports, asked bool) (moved bool) {
	for in, r := range reports {
		was := w.Report(in)
		moved = moved || r.Time != was.Time || r.Search.Mark != was.Search.Mark || r.Search.Ended != was.Search.Ended
	}
	w.reports.Store(&reports)
	if moved || asked {
		w.mu.Lock()
		defer w.mu.Unlock()
		close(w.changed)
		w.changed = make(chan struct{})
	}
	return moved
}
