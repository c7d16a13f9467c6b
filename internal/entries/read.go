package entries

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operate"
)

// Dump prints every entry of a table.
func Dump(ctx context.Context, job *operate.Job, name string) error {
	table, err := find(job.Plan, name)
	if err != nil {
		return err
	}
	_, err = printEntries(ctx, job, table, nil)
	return err
}

// Get prints the entries of one key, which is given as JSON. It is an error if there is none.
func Get(ctx context.Context, job *operate.Job, name, key string) error {
	table, err := find(job.Plan, name)
	if err != nil {
		return err
	}
	encoded, err := take(table.ByHand.Keys, "key", []byte(key), nil)
	if err != nil {
		return err
	}
	printed, err := printEntries(ctx, job, table, encoded)
	if err == nil && printed == 0 {
		return fmt.Errorf("%q has no entry for the key %s", name, key)
	}
	return err
}

// printEntries prints the live entries: all, or those of one key.
func printEntries(ctx context.Context, job *operate.Job, table *graph.Table, only []byte) (printed int, err error) {
	l, err := job.Find(ctx)
	if err != nil {
		return 0, err
	}
	space, err := job.Scratch()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, space.Close()) }()
	s, err := read(ctx, job, l, space, table, only)
	if err != nil {
		return 0, err
	}
	wanted := func(h held) bool { return only == nil || bytes.Equal(h.Key, only) }
	place, err := s.placement(ctx, wanted)
	if err != nil {
		return 0, err
	}
	out, damaged := bufio.NewWriter(job.Out), 0
	err = s.each(ctx, func(h held) error {
		if !h.live || !wanted(h) {
			return nil
		}
		l, err := show(table, h.Entry)
		if err != nil {
			return err
		}
		if !place.byKey(h.Key) {
			l.Task, l.Tasks = &h.task, place.tasks
		}
		if printed++; l.Error != "" {
			damaged++
		}
		return operate.PrintJSON(out, "", l)
	})
	if err = cmp.Or(err, out.Flush()); err == nil && damaged > 0 {
		err = fmt.Errorf(`%d of the %d entries do not decode: their lines have "error"`, damaged, printed)
	}
	return printed, err
}
