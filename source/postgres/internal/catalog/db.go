// Package catalog is all that the source asks of PostgreSQL: its settings, tables, publication, slot, snapshots and
// stream. [Compare], which decides what a changed definition means, is pure.
//
// A connection belongs to one goroutine.
package catalog

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lockstep-streams/lockstep/internal/failure"
)

// patience bounds each of a [DB]'s own statements, so that a server that has vanished is noticed.
const patience = 30 * time.Second

// Server says how to connect.
type Server struct{ config *pgx.ConnConfig }

// NewServer takes a URL as libpq does. Sessions show the given name in pg_stat_activity.
func NewServer(url, application string) (Server, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // Its text may quote a password.
		return Server{}, failure.Refuse("the database's URL or PG* variables cannot be parsed, or name a file that cannot be read")
	}
	config.RuntimeParams["application_name"] = application
	delete(config.RuntimeParams, "replication")
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	config.StatementCacheCapacity = 32
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 128<<10), w)
	}
	return Server{config}, nil
}

// Named returns the same server, for sessions that show another name.
func (s Server) Named(application string) Server {
	config := s.config.Copy()
	config.RuntimeParams["application_name"] = application
	return Server{config}
}

// fixSettings overrides whatever the server, the role or the URL has set. The first ones decide how a value is
// printed, which must be the same in the snapshot and in the stream, for ever. Older servers lack some of the timeouts.
const fixSettings = `SELECT pg_catalog.set_config(name, wanted, false) FROM pg_catalog.pg_settings JOIN (VALUES
	('client_encoding', 'UTF8'), ('DateStyle', 'ISO, MDY'), ('TimeZone', 'UTC'), ('IntervalStyle', 'postgres'),
	('extra_float_digits', '3'), ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('quote_all_identifiers', 'off'),
	('standard_conforming_strings', 'on'), ('row_security', 'off'), ('jit', 'off'), ('default_transaction_isolation', 'read committed'),
	('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
	('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0')) fixed(name, wanted) USING (name);`

// qualifyNames is for sessions that print values: the text of a regclass depends on the search path.
const qualifyNames = `SET search_path = '';`

// DB is an ordinary session.
type DB struct{ conn *pgx.Conn }

// Connect opens a session that finds tables by the user's search path. It waits only briefly for a lock, since the
// application's statements would queue up behind it.
func (s Server) Connect(ctx context.Context) (*DB, error) {
	return s.connect(ctx, `SET lock_timeout = '2s'`)
}

func (s Server) connect(ctx context.Context, settings string) (*DB, error) {
	conn, err := pgx.ConnectConfig(ctx, s.config)
	if err != nil {
		return nil, err
	}
	db := &DB{conn}
	if err := db.exec(ctx, fixSettings+settings); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// Close ends the session.
func (db *DB) Close() { closeConn(db.conn.PgConn()) }

func closeConn(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn.Close(ctx)
}

func (db *DB) exec(ctx context.Context, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := db.conn.Exec(ctx, sql, args...)
	return err
}

// collect returns a query's only column.
func collect[T any](ctx context.Context, db *DB, sql string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rows, _ := db.conn.Query(ctx, sql, args...) // The rows carry the error.
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// one returns a query's only value, or zero if it has no row.
func one[T any](ctx context.Context, db *DB, sql string, args ...any) (value T, err error) {
	values, err := collect[T](ctx, db, sql, args...)
	if len(values) > 0 {
		value = values[0]
	}
	return value, err
}

const insufficientPrivilege = "42501"

// passingStates begin the codes for connections, a read-only server, deadlocks, a full disk, memory, too many sessions,
// a slot that is in use, locks, shutdown, and I/O.
var passingStates = []string{"08", "25006", "40", "531", "532", "533", "55006", "55P03", "57", "58030"}

// InState reports whether err is an answer of PostgreSQL whose SQLSTATE has one of these beginnings.
func InState(err error, beginnings ...string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(beginnings, func(b string) bool { return strings.HasPrefix(answer.Code, b) })
}

// Explain turns an error of PostgreSQL into one line, with the server's hint. It is a refusal if it will not pass.
// Other errors are returned as they are.
func Explain(err error) error {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if !answered && !connecting {
		return err
	}
	text := err.Error() // The cause is dropped, or a failed connection would be explained as a broker's.
	if answered {
		text = fmt.Sprintf("%s %s %s", text, answer.Detail, answer.Hint)
	}
	text = strings.Join(strings.Fields(text), " ")
	if failure.IsRefusal(err) || answered && !InState(err, passingStates...) {
		return failure.Refuse("%s", text)
	}
	return errors.New(text)
}
