package catalog

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Snapshot is a session that sees exactly the transactions which committed before a place in the log.
type Snapshot struct {
	*DB
	At     pgoutput.LSN
	Micros int64 // when it was taken, since 1970
}

// Snapshot takes one, through a temporary slot. It waits until every transaction that is now writing has ended.
func (s Server) Snapshot(ctx context.Context) (*Snapshot, error) {
	exporter, err := s.Replicate(ctx)
	if err != nil {
		return nil, err
	}
	defer exporter.Close() // That drops the slot.
	answer, err := exporter.command(ctx, "CREATE_REPLICATION_SLOT lockstep_snapshot_"+strings.ToLower(rand.Text())+" TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
	if err != nil {
		return nil, fmt.Errorf("creating a temporary slot for a snapshot: %w", err)
	}
	at, err := pgoutput.ParseLSN(string(answer[1]))
	if err != nil {
		return nil, err
	}
	// An index gives the first row at once, and needs no temporary files.
	db, err := s.connect(ctx, qualifyNames+`SET enable_sort = off`)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{DB: db, At: at}
	name := strings.ReplaceAll(string(answer[2]), "'", "''")
	if err = db.exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '`+name+`'; SAVEPOINT unlocked`); err == nil {
		snapshot.Micros, err = one[int64](ctx, db, `SELECT (extract(epoch FROM now()) * 1000000)::int8`)
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("opening a snapshot: %w", err)
	}
	return snapshot, nil
}

// Lock releases the last table, and keeps this one from being truncated, rewritten or altered. It describes the table
// as it was when the snapshot was taken, which is as zero if it did not exist.
func (s *Snapshot) Lock(ctx context.Context, oid uint32, publication string) (Table, error) {
	if err := s.exec(ctx, `ROLLBACK TO unlocked`); err != nil {
		return Table{}, err
	}
	found, err := s.Describe(ctx, []uint32{oid}, publication)
	t, existed := found[oid]
	if !existed {
		return t, err
	}
	_, err = s.conn.Exec(ctx, `LOCK TABLE `+t.Only()+` IN ACCESS SHARE MODE`)
	if InState(err, "42P01") {
		return t, fmt.Errorf("table %s has just been dropped or renamed", t.Name) // The next try says what that means.
	}
	return t, err
}

// Read visits those rows of a table that the clauses choose, as they arrive. A row is valid during its visit.
func (s *Snapshot) Read(ctx context.Context, t Table, clauses string, args []string, visit func(row []pgoutput.Value) error) error {
	var columns []string
	for _, c := range t.Columns {
		columns = append(columns, pgx.Identifier{c.Name}.Sanitize())
	}
	sql := "SELECT " + strings.Join(columns, ", ") + " FROM " + t.Only() + " " + clauses
	var params [][]byte
	for _, arg := range args {
		params = append(params, []byte(arg))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := s.conn.PgConn().ExecParams(ctx, sql, params, nil, nil, nil)
	var row []pgoutput.Value
	for rows.NextRow() {
		row = row[:0]
		for _, text := range rows.Values() {
			value := pgoutput.Value{Is: pgoutput.Present, Text: text}
			if text == nil {
				value.Is = pgoutput.Null
			}
			row = append(row, value)
		}
		if err := visit(row); err != nil {
			cancel() // Or Close would read the rest.
			_, _ = rows.Close()
			return err
		}
	}
	_, err := rows.Close()
	return err
}
