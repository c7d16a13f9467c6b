package observe

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/diagnosis"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Snapshot is a running worker at one moment.
type Snapshot struct {
	View      *coordinator.View
	Layout    *layout.Layout
	Client    *kgo.Client
	Stopping  bool // on an error
	Draining  bool
	Unchecked bool            // it waits for a rollout, and has yet to find that it can run the job
	Finished  map[string]bool // the stages that have reached their end
	Tasks     []Task          // those that it runs, restores or follows
}

// Task is what a worker is doing for one task.
type Task struct {
	// Status has all that the task knows by itself. The monitor adds lag, time and stalls.
	Status   status.Task
	Position int64    // in the changelog
	Running  *Running // nil unless it handles records
}

// Running is a task that handles records.
type Running struct {
	Inputs    []Input
	Progress  task.Progress
	Done      bool  // it has reached its ends
	Saved     int64 // its copy's position in the changelog
	Saving    bool  // a checkpoint is waiting for the disk
	DiskBytes func(table string) (uint64, error)
	Meter     *diagnosis.Meter // may be nil
}

// Input is how far a task is with one input.
type Input struct {
	Topic     string
	Committed int64
	Ends      fetch.Ends
}

func (t Task) id() coordinator.TaskID {
	return coordinator.TaskID{Stage: t.Status.Stage, Partition: t.Status.Partition}
}

// tasks is empty for a worker that is starting or stopping, whose snapshot is nil.
func (s *Snapshot) tasks() []Task {
	if s == nil {
		return nil
	}
	return s.Tasks
}
