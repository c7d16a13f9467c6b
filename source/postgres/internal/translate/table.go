package translate

import (
	"log/slog"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

// Table is one that is followed. Change what is stored of it only through its [Translator].
type Table struct {
	position.Table
	MaxBytes int // of a batch in its topic
	// LogsWholeRows is [catalog.Table.LogsWholeRows].
	LogsWholeRows bool

	changed bool // since the last cut

	// These describe the rows that arrive now. The layout is nil if they lack the key, and the ranker if they have no
	// place in the table's order.
	columns []pgoutput.Column
	layout  *record.Layout
	ranker  *position.Ranker
}

func (table *Table) expect(columns []pgoutput.Column) {
	layout, hasKey := record.NewLayout(columns, table.Shape.Key)
	if !hasKey {
		layout = nil
	}
	table.columns, table.layout, table.ranker = columns, layout, position.OrderOf(table.Shape).Ranker(columns)
}

// Translator follows some tables.
type Translator struct {
	Position position.Position
	Tables   []*Table

	log   *slog.Logger
	byOID map[uint32]*Table

	batch    Batch
	changed  []*Table
	cut      position.Position // as of the last cut
	expected int               // how many records the last batch had

	// The transaction or snapshot that records come from.
	origin record.Origin
	time   time.Time

	open             bool  // the stream is inside a transaction
	seen             int64 // how many of its changes have arrived
	transactionStart int   // the batch's bytes before it
	described        []uint32

	text, oldRank, newRank []byte // scratch
}

// New goes on from a stored position. It follows no table yet.
func New(at position.Position, log *slog.Logger) *Translator {
	t := &Translator{Position: at, cut: at, log: log, byOID: map[uint32]*Table{}}
	t.Position.Tables = 0
	return t
}

// Resume follows a table that is stored.
func (t *Translator) Resume(stored position.Table, maxBytes int) *Table {
	table := &Table{Table: stored, MaxBytes: maxBytes}
	t.Tables, t.byOID[table.Shape.OID] = append(t.Tables, table), table
	t.Position.Tables++
	return table
}

// Add follows a table that is not stored. If its topic has records, they are first declared void.
func (t *Translator) Add(fresh position.Table, maxBytes int, topicIsUsed bool) {
	fresh.Phase = position.Loading
	table := t.Resume(fresh, maxBytes)
	t.touch(table)
	if topicIsUsed {
		t.startOver(table, "its topic has records that the source has no account of")
	}
}

// Forget deletes what is stored of a table that is no longer followed.
func (t *Translator) Forget(topic string) {
	t.batch.Entries = append(t.batch.Entries, position.Forget(topic))
}

func (t *Translator) touch(table *Table) {
	if !table.changed {
		table.changed, t.changed = true, append(t.changed, table)
	}
}

// Unread lists the tables that need a snapshot.
func (t *Translator) Unread() []*Table {
	return slices.DeleteFunc(slices.Clone(t.Tables), func(table *Table) bool { return table.Phase == position.Following })
}

// Reshape takes a table's present definition, and what that has done to the rows in its topic.
func (t *Translator) Reshape(table *Table, now catalog.Shape, damage catalog.Damage, why string) {
	lostOrder := table.Cursor.Rank != nil && !position.OrderOf(table.Shape).Equal(position.OrderOf(now))
	switch {
	case table.CoversNothing():
	case damage == catalog.StaleValues && table.Phase != position.Loading:
		t.log.Warn("reading a table's rows again", "table", table.Name, "why", why)
		table.Phase, table.Cursor = position.Refreshing, position.Cursor{}
	case damage != catalog.Intact:
		t.startOver(table, why)
	case lostOrder:
		t.startOver(table, "it has no key, and gained a column while it was being read")
	}
	if t.byOID[table.Shape.OID] == table {
		delete(t.byOID, table.Shape.OID)
	}
	table.Shape, t.byOID[now.OID] = now, table
	t.touch(table)
}

// startOver declares void all that a table's topic holds. The next snapshot reads the table from its first row.
func (t *Translator) startOver(table *Table, why string) {
	t.log.Warn("writing a truncate, and reading a table again", "table", table.Name, "why", why)
	now := time.Now()
	var origin record.Origin
	origin.Set(pgoutput.Transaction{Commit: t.Position.LSN, Micros: now.UnixMicro()})
	t.emitTruncate(table, origin, now)
	table.Phase, table.Cursor = position.Loading, position.Cursor{}
	t.touch(table)
}

// BeginReading readies a table for the rows of a snapshot, which the stream must just have reached.
// It returns the clauses of the query for them.
func (t *Translator) BeginReading(table *Table, at pgoutput.LSN, micros int64) (clauses string, args []string) {
	t.origin.Set(pgoutput.Transaction{Commit: at, Micros: micros})
	t.time = time.UnixMicro(micros)
	table.expect(table.Shape.Relation())
	if table.Phase == position.Refreshing {
		table.Cursor.Copies = 0 // The stream does not count them in this phase, and reading a row again does no harm.
	}
	return position.OrderOf(table.Shape).Clauses(table.Cursor)
}

// Read takes the next row of a snapshot.
func (t *Translator) Read(table *Table, row record.Row) error {
	if err := t.emit(table, record.Change{Op: record.Read, Row: row}); err != nil {
		return err
	}
	t.newRank = table.ranker.Append(t.newRank[:0], row)
	if !table.Cursor.Pass(t.newRank) {
		return failure.Refuse("PostgreSQL returns the rows of %s out of order, so the index of its key is damaged: run REINDEX TABLE %[1]s", table.Name)
	}
	t.touch(table)
	return nil
}

// EndReading notes that a snapshot has no more rows of the table.
func (t *Translator) EndReading(table *Table) {
	table.Phase, table.Cursor = position.Following, position.Cursor{}
	t.touch(table)
}
