package entries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// The parts of --memory that one line of a file may take, and all of a change.
const lineShare, changeShare = 32, 4

// Target is the table that a command changes, and how.
type Target struct {
	Table string
	// Task is that of keys whose lines name none.
	Task *int32
	// Rule is the user's word that the table's keys lie where it puts them.
	Rule partitioner.Rule
	// Execute makes the change, which is otherwise only shown.
	Execute bool
}

// Put sets one key. Key and value are JSON.
func Put(ctx context.Context, job *operate.Job, target Target, key, value string) error {
	return write(ctx, job, target, func(all edits) error {
		return all.add(0, line{Key: []byte(key), Value: []byte(value)}, target.Task)
	})
}

// Delete removes one key, which is JSON.
func Delete(ctx context.Context, job *operate.Job, target Target, key string) error {
	return write(ctx, job, target, func(all edits) error {
		return all.add(0, line{Key: []byte(key), Delete: true}, target.Task)
	})
}

// Load sets or deletes the key of each line in a file.
func Load(ctx context.Context, job *operate.Job, target Target, name string) error {
	return write(ctx, job, target, func(all edits) error {
		file, err := textfile.Open(name, os.Stdin)
		if err != nil {
			return err
		}
		defer file.Close()
		return all.addFile(file, int(job.Memory/lineShare), target.Task)
	})
}

// writer is one run of a command that changes a table.
type writer struct {
	job    *operate.Job
	target Target
	editor graph.Editor
	space  *scratch.Space
	edits  edits
}

func write(ctx context.Context, job *operate.Job, target Target, gather func(edits) error) (err error) {
	table, err := find(job.Plan, target.Table)
	if err != nil {
		return err
	}
	editor, editable := table.ByHand.Layout.(graph.Editor)
	if !editable {
		return fmt.Errorf("%q cannot be changed by hand: %s", table.Name, table.ByHand.Instead)
	}
	space, err := job.Scratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, space.Close()) }()
	w := writer{job: job, target: target, editor: editor, space: space, edits: edits{table, space.Table(editsName)}}
	if err := gather(w.edits); err != nil {
		return err
	}
	if !target.Execute {
		return w.preview(ctx)
	}
	// Joining creates the group, so a job that does not exist is refused first.
	l, err := job.Survey(ctx)
	if err == nil {
		_, err = changelogOf(l, table)
	}
	if err != nil {
		return err
	}
	return job.Alone(ctx, w.execute)
}

func (w writer) preview(ctx context.Context) error {
	c, err := w.plan(ctx)
	if err != nil || len(c.records) == 0 {
		return err
	}
	_, err = fmt.Fprintf(w.job.Out, "Would be: %s. To do it, stop the job and add --execute.\n", c.summary())
	return err
}

func (w writer) execute(ctx context.Context, alone *repair.Alone) error {
	c, err := w.plan(ctx)
	if err != nil || len(c.records) == 0 {
		return err
	}
	records, offsets := c.transaction()
	if err := alone.Commit(ctx, records, offsets); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w.job.Out, "Done: %s.\n", c.summary())
	return err
}

// plan works out the change, and prints it once all of it is known to be possible.
func (w writer) plan(ctx context.Context) (*change, error) {
	l, err := w.job.Survey(ctx)
	if err != nil {
		return nil, err
	}
	before, err := read(ctx, w.job, l, w.space, w.edits.table, nil)
	if err != nil {
		return nil, err
	}
	if err := w.checkTasks(before); err != nil {
		return nil, err
	}
	c := &change{before: before, editor: w.editor, room: w.job.Memory / changeShare, touched: map[int32]bool{}}
	if c.place, err = before.placement(ctx, func(held) bool { return true }); err != nil {
		return nil, err
	}
	if w.target.Rule != partitioner.Unnamed {
		if err := c.place.assume(w.target.Rule); err != nil {
			return nil, err
		}
	}
	err = w.edits.each(func(e edit) error { return cmp.Or(context.Cause(ctx), c.apply(e)) })
	if err != nil {
		return nil, err
	}
	if len(c.records) == 0 {
		fmt.Fprintf(&c.shown, "Nothing to do: %s.\n", c.summary())
	}
	_, err = c.shown.WriteTo(w.job.Out)
	return c, err
}

// checkTasks refuses what a worker would. A change commits the offsets again, which must not hide that they were moved.
func (w writer) checkTasks(before *snapshot) error {
	for i, task := range before.tasks {
		err := cmp.Or(changelog.Judge(task).Err(), checkWritable(before.table, task.Last))
		if err != nil {
			return fmt.Errorf("task %d of stage %s: %w", i, task.Stage, err)
		}
	}
	return nil
}
