package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// version is that of the rows in lockstep_offsets.
const version = 1

var tables = []struct{ name, columns string }{
	{"lockstep_offsets", `
		sink        text     NOT NULL,
		topic       text     NOT NULL,
		partition   integer  NOT NULL,
		version     smallint NOT NULL,
		topic_id    uuid     NOT NULL,
		next_offset bigint   NOT NULL,
		token       uuid     NOT NULL,
		PRIMARY KEY (sink, topic, partition)`},
	{"lockstep_dead_letters", `
		sink          text        NOT NULL,
		topic         text        NOT NULL,
		partition     integer     NOT NULL,
		record_offset bigint      NOT NULL,
		timestamp_ms  bigint      NOT NULL,
		key           bytea,
		value         bytea,
		header_keys   bytea[],
		header_values bytea[],
		error         text        NOT NULL,
		failed_at     timestamptz NOT NULL DEFAULT now()`},
}

// transact runs one SQL transaction.
func (d *database) transact(ctx context.Context, body func(pgx.Tx) error) error {
	// None of the user's code runs inside it, so only a worker that is frozen or cut off idles there, holding its locks.
	begin := pgx.TxOptions{BeginQuery: `BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'`}
	err := pgx.BeginTxFunc(ctx, d.pool, begin, body)
	if inState(err, readOnly) {
		// After a failover, a session may stay read-only for good while new ones reach the primary.
		d.pool.Reset()
	}
	return err
}

func (d *database) createTables(ctx context.Context, setup string) error {
	ctx, cancel := context.WithTimeout(ctx, d.patience)
	defer cancel()
	err := d.transact(ctx, func(tx pgx.Tx) error {
		// Two CREATE TABLE IF NOT EXISTS at once can still collide. Other workers cannot start while this one holds the lock.
		if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock(hashtext('lockstep_offsets'))`); err != nil {
			return err
		}
		for _, table := range tables {
			// A role that may not create tables is refused even IF NOT EXISTS.
			var exists bool
			err := tx.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, table.name).Scan(&exists)
			if err == nil && !exists {
				_, err = tx.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+table.name+" ("+table.columns+")")
			}
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, setup)
		return err
	})
	if err != nil {
		return fmt.Errorf("preparing the database: %w", err)
	}
	return nil
}

// describe is for --plan.
func (d *database) describe(ctx context.Context) (lines []string, err error) {
	var (
		place, user, schema string
		isReadOnly          bool
	)
	const ask = `SELECT current_database() || ' on PostgreSQL ' || current_setting('server_version'), session_user::text,
		coalesce(current_schema(), ''), current_setting('transaction_read_only')::boolean`
	if err := d.pool.QueryRow(ctx, ask).Scan(&place, &user, &schema, &isReadOnly); err != nil {
		return nil, d.judge(err)
	}
	lines = []string{termtext.Safe(fmt.Sprintf("database %s, as %s, in schema %s", place, user, schema))}
	if isReadOnly {
		lines = append(lines, "it is read-only, so the sink would wait")
	}
	for _, table := range tables {
		var exists, mayCreate bool
		const ask = `SELECT to_regclass($1) IS NOT NULL, coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)`
		switch err := d.pool.QueryRow(ctx, ask, table.name).Scan(&exists, &mayCreate); {
		case err != nil:
			return lines, d.judge(err)
		case exists:
			lines = append(lines, table.name+" exists")
		case mayCreate:
			lines = append(lines, table.name+" would be created")
		default:
			return lines, fmt.Errorf("%s does not exist, and the user may not create it: grant CREATE on its default schema", table.name)
		}
	}
	return lines, nil
}
