package translate

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

var errSequence = errors.New("the stream's messages are out of sequence")

// InTransaction reports whether the stream is between a transaction's first message and its last.
func (t *Translator) InTransaction() bool { return t.open }

// TransactionBytes is the part of [Translator.Bytes] that is of the transaction in which the stream is.
func (t *Translator) TransactionBytes() int { return t.batch.Bytes - t.transactionStart }

// Reach notes that the stream has no more transactions before a place.
func (t *Translator) Reach(place pgoutput.LSN) error {
	if place <= t.Position.LSN {
		return nil
	}
	if t.Position.Skip > 0 {
		return failure.Refuse("the log no longer has the transaction at %s, of which a part is in Kafka", t.Position.LSN)
	}
	t.Position.LSN = place
	return nil
}

// Take deals with the stream's next message, and may change its rows.
func (t *Translator) Take(m *pgoutput.Message) error {
	switch {
	case m.Kind == pgoutput.Other, m.Kind == pgoutput.Keepalive && t.open:
		return nil
	case m.Kind == pgoutput.Keepalive:
		return t.Reach(m.Reached)
	case t.open == (m.Kind == pgoutput.Begin), m.Kind == pgoutput.Begin && m.Transaction.Commit < t.Position.LSN:
		return errSequence
	}
	switch m.Kind {
	case pgoutput.Begin:
		t.open, t.seen, t.transactionStart = true, 0, t.batch.Bytes
		t.origin.Set(m.Transaction)
		t.time = time.UnixMicro(m.Transaction.Micros)
		return t.Reach(m.Transaction.Commit)
	case pgoutput.Commit:
		if t.seen < t.Position.Skip {
			return failure.Refuse("the transaction at %s has %d changes, and had at least %d before", t.Position.LSN, t.seen, t.Position.Skip)
		}
		t.open, t.Position.Skip = false, 0
		return t.Reach(m.Reached)
	case pgoutput.Describe:
		t.described = append(t.described, m.Relation.OID)
		if table := t.byOID[m.Relation.OID]; table != nil {
			table.expect(m.Relation.Columns)
		}
		return nil
	}
	described := t.described
	t.described = t.described[:0]
	if t.seen++; t.seen <= t.Position.Skip {
		return nil
	}
	t.Position.Skip = t.seen
	for _, oid := range m.Tables {
		table := t.byOID[oid]
		switch {
		case table == nil || table.CoversNothing():
		case m.Kind == pgoutput.Truncate:
			t.truncate(table)
		default:
			t.notePartition(table, described)
			return t.change(table, m)
		}
	}
	return nil
}

// notePartition remembers the partition that a change is in. The stream describes it after its table, the first time.
func (t *Translator) notePartition(table *Table, described []uint32) {
	if len(described) == 2 && described[0] == table.Shape.OID && table.Shape.NotePart(described[1]) {
		t.touch(table)
	}
}

func (t *Translator) truncate(table *Table) {
	t.emitTruncate(table, t.origin, t.time)
	if table.Phase == position.Loading {
		table.Cursor = position.Cursor{}
		t.touch(table)
	}
}

// change deals with an insert, an update or a delete.
func (t *Translator) change(table *Table, m *pgoutput.Message) error {
	for _, row := range [...]record.Row{m.Old, m.New} {
		if len(row) > 0 && len(row) != len(table.columns) {
			return fmt.Errorf("%w: a row of %s has %d columns, and was described with %d", errSequence, table.Name, len(row), len(table.columns))
		}
	}
	before, after := rowsOf(m)
	if !table.identifies(m, before, after) || table.Phase == position.Loading && table.ranker == nil {
		t.startOver(table, "its key or its replica identity was altered")
		return nil
	}
	if table.Phase == position.Loading {
		before, after = t.covered(table, before, after)
	}
	keyed := len(table.layout.Key()) > 0
	var whole record.Row
	if m.OldIsWhole && table.LogsWholeRows {
		whole = before
	}
	switch {
	case before == nil && after == nil:
		return nil
	case before == nil:
		return t.emit(table, record.Change{Op: record.Insert, Row: after})
	case after == nil:
		return t.emit(table, record.Change{Op: record.Delete, OldKey: before, Old: whole})
	case !keyed || table.sameKey(before, after):
		return t.emit(table, record.Change{Op: record.Update, Row: after, Old: whole})
	}
	// The new key comes first, so that a reader of one partition can still take unchanged values from the old row.
	if err := t.emit(table, record.Change{Op: record.Update, Row: after, OldKey: before, Old: whole}); err != nil {
		return err
	}
	return t.emit(table, record.Change{Op: record.Delete, OldKey: before, Old: whole})
}

// rowsOf returns a row that has the former key, and the new row with all values that the message knows. Either may be nil.
func rowsOf(m *pgoutput.Message) (before, after record.Row) {
	switch {
	case m.Kind == pgoutput.Insert:
		return nil, m.New
	case m.Kind == pgoutput.Delete:
		return m.Old, nil
	case len(m.Old) == 0: // The key is as it was.
		return m.New, m.New
	}
	for i, old := range m.Old {
		if m.New[i].Is == pgoutput.Unchanged && old.Is == pgoutput.Present {
			m.New[i] = old
		}
	}
	return m.Old, m.New
}

// identifies reports whether a message says which rows it means, by the key that the table is known to have.
func (table *Table) identifies(m *pgoutput.Message, before, after record.Row) bool {
	if table.layout == nil {
		return false
	}
	key := table.layout.Key()
	if len(key) == 0 {
		return m.Kind == pgoutput.Insert || m.OldIsWhole && table.LogsWholeRows
	}
	return !slices.ContainsFunc(key, func(i int) bool {
		lostBefore := before != nil && (before[i].Is != pgoutput.Present || !table.columns[i].Identifies)
		return lostBefore || after != nil && after[i].Is != pgoutput.Present
	})
}

func (table *Table) sameKey(before, after record.Row) bool {
	return !slices.ContainsFunc(table.layout.Key(), func(i int) bool { return !bytes.Equal(before[i].Text, after[i].Text) })
}

// covered drops each side of a change that lies in the part of the table which has not been read. The next snapshot
// has what became of that part.
func (t *Translator) covered(table *Table, before, after record.Row) (coveredBefore, coveredAfter record.Row) {
	if before != nil {
		t.oldRank = table.ranker.Append(t.oldRank[:0], before)
	}
	if after != nil {
		t.newRank = table.ranker.Append(t.newRank[:0], after)
	}
	if staysInPlace := before != nil && after != nil && bytes.Equal(t.oldRank, t.newRank); staysInPlace {
		if table.Cursor.Covers(t.oldRank) {
			return before, after
		}
		return nil, nil
	}
	if before != nil && table.Cursor.Loses(t.oldRank) {
		coveredBefore = before
		t.touch(table)
	}
	if after != nil && table.Cursor.Gains(t.newRank) {
		coveredAfter = after
	}
	return coveredBefore, coveredAfter
}
