package operator

import (
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// counter hands out numbers from zero, within one task.
type counter struct{ table *graph.Table }

func newCounter(job *graph.Builder, stage *graph.Stage, name, part string) counter {
	return counter{job.Table(stage, name, part, graph.CounterShape)}
}

func (n counter) next(c *task.Call) int64 {
	if stored, found := c.Get(n.table, nil); found {
		return task.ReadTime(stored)
	}
	return 0
}

func (n counter) take(c *task.Call) int64 {
	taken := n.next(c)
	c.Put(n.table, nil, task.AppendTime(c.Room(task.TimeSize), taken+1))
	return taken
}

// restartAfter goes back to zero if the given number is the last that was taken.
func (n counter) restartAfter(c *task.Call, taken int64) {
	if n.next(c) == taken+1 {
		c.Delete(n.table, nil)
	}
}
