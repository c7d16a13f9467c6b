package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
)

// review looks for what has changed the tables' rows without a trace in the stream, such as a column that was added
// with a default. A table that has suffered from it needs a snapshot afterwards.
func (f *feed) review(ctx context.Context, tables []*translate.Table) error {
	found, err := f.findPublished(ctx, tables)
	if err != nil {
		return err
	}
	for i, table := range tables {
		now := found[i]
		table.Name, table.LogsWholeRows = now.Name, now.LogsWholeRows()
		if table.Shape.Equal(now.Shape) {
			continue
		}
		damage, why, err := f.damage(ctx, table, now)
		if err != nil {
			return err
		}
		f.Reshape(table, now.Shape, damage, why)
	}
	f.reviewed = time.Now()
	f.unread.Store(int64(len(f.Unread())))
	return nil
}

// findPublished describes the tables, after adding to the publication any that it lacks.
func (f *feed) findPublished(ctx context.Context, tables []*translate.Table) ([]catalog.Table, error) {
	var names []string
	for _, table := range tables {
		names = append(names, f.Routes[slices.Index(f.Tables, table)].Table)
	}
	found, err := f.db.Find(ctx, names, f.slot())
	statements := f.statements(survey{publication: f.Position.Publication, tables: found})
	if err != nil || len(statements) == 0 {
		return found, err
	}
	if publication, err := f.db.Publication(ctx, f.slot()); err != nil {
		return nil, err
	} else if publication != f.Position.Publication {
		return nil, fmt.Errorf("publication %s has just been dropped", f.slot()) // The next takeover says what that means.
	}
	if err := f.alter(ctx, statements); err != nil {
		return nil, err
	}
	return f.db.Find(ctx, names, f.slot())
}

func (f *feed) damage(ctx context.Context, table *translate.Table, now catalog.Table) (catalog.Damage, string, error) {
	damage, why := catalog.Compare(table.Shape, now.Shape)
	if damage == catalog.StaleRows || table.CoversNothing() {
		return damage, why, nil
	}
	for _, part := range catalog.NewParts(table.Shape, now.Shape) {
		if filled, err := f.db.CameWithRows(ctx, now, part); filled || err != nil {
			return catalog.StaleRows, "a partition was attached with rows", err
		}
	}
	return damage, why, nil
}
