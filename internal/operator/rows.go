package operator

import (
	"bytes"
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/state"
)

// rowsPerPage is how many rows of a view one call goes through.
const rowsPerPage = 256

// Rows stores a view. Each entry is a [version], whose start is the rank of the update that wrote it. An update of a
// lower rank is ignored. A view whose updates come in order gives them all the rank zero.
//
// Throughout, a nil row is one that is absent.
type Rows struct {
	*graph.Table
	KeepsDeletes bool // since an update of a lower rank may still come
}

// NewRows declares the table. The shape names whatever the rows depend on, so that a release cannot change that.
func NewRows(job *graph.Builder, stage *graph.Stage, name, part, shape string) *Rows {
	r := &Rows{Table: job.Table(stage, name, part, shape)}
	r.Rows = true
	return r
}

// RowValue returns the row in an entry of [Rows], and whether there is one.
func RowValue(stored []byte) ([]byte, bool) {
	if len(stored) <= task.TimeSize || version(stored).deleted() {
		return nil, false
	}
	return version(stored).value(), true
}

// Get returns a key's row. It is valid until the next write.
func (r *Rows) Get(c *task.Call, key []byte) ([]byte, bool) {
	stored, _ := c.Get(r.Table, key)
	return RowValue(stored)
}

// Set stores a key's row. If that changes the view, it returns the old row, which is valid until the call ends.
func (r *Rows) Set(c *task.Call, key, row []byte, rank int64) (old []byte, changed bool) {
	stored, found := c.Get(r.Table, key)
	if found && version(stored).start() > rank {
		return nil, false
	}
	old, had := RowValue(stored)
	if changed = had != (row != nil) || !bytes.Equal(old, row); changed {
		old = c.Copy(old)
	}
	switch {
	case row == nil && !r.KeepsDeletes:
		if found {
			c.Delete(r.Table, key)
		}
	case changed, !found, version(stored).start() < rank:
		c.Put(r.Table, key, newVersion(c, rank, row))
	}
	return old, changed
}

// Follow declares that the step with the given name and part is told of every change. If a release adds that step,
// it is first given every row, before the task does anything else.
func (r *Rows) Follow(job *graph.Builder, name, part string, give func(c *task.Call, key, row []byte)) {
	table := job.Table(r.Stage, name, part, "follows "+r.Name)
	job.Queue(graph.Queue{Table: table, Urgent: true, Starts: true, ForView: true, Code: task.NewFire(func(c *task.Call) task.Fire {
		return func(_ context.Context, _ int64, _, from []byte, _ bool) error {
			c.Resume(task.Never)
			given := 0
			c.Scan(r.Table, from, nil, func(key, stored []byte) bool {
				if given == rowsPerPage || given > 0 && c.Large() {
					c.Enqueue(c.Firing(), 0, nil, bytes.Clone(key))
					return false
				}
				given++
				if row, live := RowValue(stored); live {
					give(c, bytes.Clone(key), bytes.Clone(row))
				}
				return !c.Failed()
			})
			return nil
		}
	})})
}

func errFormat(what string) error {
	return failure.Mark(failure.Fatal, fmt.Errorf("%w: %s", state.ErrFormat, what))
}
