package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Slot is a replication slot.
type Slot struct {
	Exists    bool         `json:"exists"`
	Usable    bool         `json:"usable"` // it is of this database and pgoutput, and PostgreSQL has kept its log
	Confirmed pgoutput.LSN `json:"confirmed"`
	Restart   pgoutput.LSN `json:"restart"` // the start of the log that it holds back
	LogEnd    pgoutput.LSN `json:"log_end"`
}

// Behind is how far a place lies before the log's end. A place that is not known lies nowhere.
func (s Slot) Behind(place pgoutput.LSN) int64 {
	if place == 0 {
		return 0
	}
	return int64(s.LogEnd - min(place, s.LogEnd))
}

// Slot looks one up.
func (db *DB) Slot(ctx context.Context, name string) (Slot, error) {
	return one[Slot](ctx, db, `SELECT json_build_object('exists', true, 'confirmed', confirmed_flush_lsn, 'restart', restart_lsn,
		'log_end', pg_current_wal_flush_lsn(), 'usable', plugin = 'pgoutput' AND database = current_database() AND wal_status IS DISTINCT FROM 'lost'
		AND to_jsonb(s) ->> 'invalidation_reason' IS NULL) FROM pg_replication_slots s WHERE slot_name = $1`, name)
}

// Replication is a session that takes replication commands.
type Replication struct {
	Conn   *pgconn.PgConn
	System string // identifies the cluster, and its physical copies
}

// Replicate opens one.
func (s Server) Replicate(ctx context.Context) (*Replication, error) {
	config := s.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if InState(err, insufficientPrivilege) {
		role := pgx.Identifier{config.User}.Sanitize()
		return nil, failure.Refuse("role %s may not replicate: run ALTER ROLE %[1]s REPLICATION, or on Amazon RDS GRANT rds_replication TO %[1]s", role)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := &Replication{Conn: conn}
	var answer [][]byte
	if err = conn.Exec(ctx, fixSettings+qualifyNames).Close(); err == nil {
		answer, err = r.command(ctx, "IDENTIFY_SYSTEM")
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("starting a replication session, which needs a direct connection and not a pooler: %w", err)
	}
	r.System = string(answer[0])
	return r, nil
}

// Close ends the session.
func (r *Replication) Close() { closeConn(r.Conn) }

// CreateSlot waits until every transaction that is now writing has ended.
func (s Server) CreateSlot(ctx context.Context, name string) error {
	r, err := s.Replicate(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = r.command(ctx, "CREATE_REPLICATION_SLOT "+name+" LOGICAL pgoutput NOEXPORT_SNAPSHOT")
	if err != nil && !InState(err, "42710") { // It exists.
		return fmt.Errorf("creating slot %s: %w", name, err)
	}
	return nil
}

// command returns the answer's only row. Both commands that are used have four columns.
func (r *Replication) command(ctx context.Context, text string) ([][]byte, error) {
	results, err := r.Conn.Exec(ctx, text).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < 4 {
		return nil, failure.Refuse("the server's answer to %s is not that of PostgreSQL", text)
	}
	return results[0].Rows[0], nil
}
