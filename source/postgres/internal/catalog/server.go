package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Settings are those of the server that logical replication depends on.
type Settings struct {
	Version int    `json:"version"`
	Level   string `json:"level"`
	Slots   int    `json:"slots"`
	Senders int    `json:"senders"`
	Standby bool   `json:"standby"`
	OID     uint32 `json:"oid"` // of the database
}

// Settings reads them, and refuses those that cannot work.
func (db *DB) Settings(ctx context.Context) (Settings, error) {
	s, err := one[Settings](ctx, db, `SELECT json_build_object('version', current_setting('server_version_num')::int, 'level', current_setting('wal_level'),
		'slots', current_setting('max_replication_slots')::int, 'senders', current_setting('max_wal_senders')::int, 'standby', pg_is_in_recovery(),
		'oid', oid::int8) FROM pg_database WHERE datname = current_database()`)
	switch {
	case err != nil:
		return s, err
	case s.Version < 14_00_00:
		return s, failure.Refuse("the source needs PostgreSQL 14 or later, and this is %d", s.Version/1_00_00)
	case s.Standby:
		return s, errors.New("the server is a standby, and the source needs the primary") // It may be about to be promoted.
	case s.Level != "logical":
		return s, failure.Refuse("wal_level is %s: run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL", s.Level)
	case s.Slots < 2:
		return s, failure.Refuse("the source needs two replication slots: run ALTER SYSTEM SET max_replication_slots = 10, and restart PostgreSQL")
	case s.Senders < 2:
		return s, failure.Refuse("the source needs two replication connections: run ALTER SYSTEM SET max_wal_senders = 10, and restart PostgreSQL")
	}
	return s, nil
}

// End returns a place after every transaction that has committed, and that the stream is sure to pass.
func (db *DB) End(ctx context.Context) (pgoutput.LSN, error) {
	// Taking a transaction id makes this statement write a commit record, which flushes the log beyond the answer.
	text, err := one[string](ctx, db, `SELECT pg_current_wal_insert_lsn()::text FROM pg_current_xact_id(), set_config('synchronous_commit', 'local', true)`)
	if err != nil {
		return 0, err
	}
	return pgoutput.ParseLSN(text)
}

// EndOtherSessions ends those of this role and application name, which a former owner of the source has left. If it
// is frozen, they would hold the slot, or a snapshot and its locks, for as long as it is.
func (db *DB) EndOtherSessions(ctx context.Context) error {
	err := db.exec(ctx, `SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity WHERE pid <> pg_backend_pid()
		AND usename = session_user AND datname = current_database() AND application_name = current_setting('application_name')`)
	if err != nil {
		return fmt.Errorf("ending the sessions of the source's last owner: %w", err)
	}
	return nil
}
