package operator

import (
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Windows holds the aggregates of open windows. Each is an entry of a queue, under the window's last millisecond and
// its key, so that closing a window is firing that entry.
type Windows struct{ *graph.Queue }

// NewWindows declares the queue. A window closes once the watermark is more than wait past its last millisecond.
func NewWindows(job *graph.Builder, stage *graph.Stage, name, part, shape string, wait int64, closer task.NewFire) Windows {
	return Windows{job.Queue(graph.Queue{Table: job.Table(stage, name, part, shape), Results: true, Delay: wait + 1, Code: closer})}
}

// Get returns the aggregate of a key's window, if that is open.
func (w Windows) Get(c *task.Call, key []byte, last int64) (aggregate []byte, open bool) {
	return c.Queued(w.Queue, last, key)
}

// Put stores an aggregate. That is cheaper for a window which is known to be open.
func (w Windows) Put(c *task.Call, key []byte, last int64, aggregate []byte, open bool) {
	if open {
		c.Requeue(w.Queue, last, key, aggregate)
	} else {
		c.Enqueue(w.Queue, last, key, aggregate)
	}
}

// Delete removes a window, which will then not close.
func (w Windows) Delete(c *task.Call, key []byte, last int64) { c.Dequeue(w.Queue, last, key) }

// FirstStart returns the start of the earliest window that holds the time at. Windows start at multiples of hop.
func FirstStart(at, size, hop int64) int64 {
	tooEarly := at - size // A window that starts here ends just before at.
	sinceStart := (tooEarly%hop + hop) % hop
	return tooEarly - sinceStart + hop
}
