package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
)

var errOutdated = errors.New("the table was altered or truncated after the snapshot was taken")

// load reads the rows that the topics lack, from one snapshot. First the stream brings the rows that they have up to
// the snapshot's place, so the two parts fit together. A table that this snapshot cannot serve is left to the next.
func (f *feed) load(ctx context.Context) error {
	f.waitFor("the database's open transactions to end, to take a snapshot")
	snapshot, err := f.server.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	if err := f.stream(ctx, snapshot.At, false); err != nil {
		return err
	}
	for _, table := range f.Unread() {
		err := f.read(ctx, snapshot, table)
		if errors.Is(err, errOutdated) {
			f.log.Info("taking another snapshot", "table", table.Name, "why", err)
		} else if err != nil {
			return fmt.Errorf("reading %s: %w", table.Name, err)
		}
	}
	return f.flush(ctx)
}

func (f *feed) read(ctx context.Context, snapshot *catalog.Snapshot, table *translate.Table) error {
	f.waitFor("a lock on " + table.Name)
	then, err := snapshot.Lock(ctx, table.Shape.OID, f.slot())
	if err != nil {
		return err
	}
	// TRUNCATE and most of ALTER TABLE show through a snapshot that is older. From now on the lock keeps them off.
	if err := f.review(ctx, []*translate.Table{table}); err != nil {
		return err
	}
	if !then.Equal(table.Shape) || then.Name != table.Name {
		return errOutdated
	}
	f.waitFor("")
	f.log.Info("reading a table", "table", table.Name, "resumed", table.Cursor.Rank != nil)
	clauses, args := f.BeginReading(table, snapshot.At, snapshot.Micros)
	var rows int64
	err = snapshot.Read(ctx, then, clauses, args, func(row []pgoutput.Value) error {
		rows++
		if err := f.Read(table, row); err != nil || f.Bytes() < f.pace.fullAt() {
			return err
		}
		return f.hand(ctx)
	})
	if err != nil {
		return err
	}
	f.EndReading(table)
	f.unread.Add(-1)
	f.log.Info("read a table", "table", table.Name, "rows", rows)
	return f.hand(ctx)
}
