package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

var errFenced = errors.New("another worker has taken the partition over, or its offset was changed")

const (
	takeRow = `
		INSERT INTO lockstep_offsets (sink, topic, partition, version, topic_id, next_offset, token) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (sink, topic, partition) DO UPDATE SET token = excluded.token
		RETURNING version, topic_id, next_offset`
	readRow = `SELECT version, topic_id, next_offset FROM lockstep_offsets WHERE sink = $1 AND topic = $2 AND partition = $3`
	moveRow = `
		UPDATE lockstep_offsets SET next_offset = $6
		WHERE sink = $1 AND topic = $2 AND partition = $3 AND token = $4 AND next_offset = $5`
	// A demoted primary would answer for ever with the row as it was.
	checkRow = `
		SELECT EXISTS (SELECT FROM lockstep_offsets WHERE sink = $1 AND topic = $2 AND partition = $3 AND next_offset = $4)
		AND NOT current_setting('transaction_read_only')::boolean`
	// A row's xmax is the transaction that is changing it.
	endHolder = `
		SELECT pg_terminate_backend(a.pid) FROM lockstep_offsets o JOIN pg_stat_activity a ON a.backend_xid = o.xmax
		WHERE o.sink = $1 AND o.topic = $2 AND o.partition = $3
		AND a.datname = current_database() AND a.usename = session_user AND a.application_name = current_setting('application_name')`
)

// An offsetsError is a failure to use lockstep_offsets.
type offsetsError struct{ error }

func (e offsetsError) Unwrap() error { return e.error }

// claim fences the partition's earlier writer, and learns how far that one came.
func (d *database) claim(ctx context.Context, p runner.Partition, first runner.Position) (at runner.Position, err error) {
	err = d.transact(ctx, func(tx pgx.Tx) error {
		// A row that is being inserted cannot be seen, so its writer's session must end by itself if it freezes here.
		if _, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '100ms'; SET LOCAL idle_in_transaction_session_timeout = '5s'`); err != nil {
			return err
		}
		at, err = scanPosition(tx.QueryRow(ctx, takeRow, d.name, p.Topic, p.Index, version, first.TopicID, first.Offset, p.Token))
		return err
	})
	if inState(err, lockNotAvailable) {
		if _, ending := d.pool.Exec(ctx, endHolder, d.name, p.Topic, p.Index); ending != nil {
			d.log.Warn("cannot end the session of the partition's earlier writer", "partition", p.Index, "error", ending)
		}
		return at, fmt.Errorf("another transaction holds the partition's offset: %w", err)
	} else if err != nil {
		return at, offsetsError{err}
	}
	d.hasClaimed.Store(true)
	return at, nil
}

func scanPosition(row pgx.Row) (at runner.Position, err error) {
	var written int16
	if err = row.Scan(&written, &at.TopicID, &at.Offset); err == nil && written != version {
		err = failure.Refuse("lockstep_offsets holds version %d, where this build reads version %d: run the release that wrote it", written, version)
	}
	return at, err
}

func (d *database) peek(ctx context.Context, p runner.Partition) (at runner.Position, found bool, err error) {
	at, err = scanPosition(d.pool.QueryRow(ctx, readRow, d.name, p.Topic, p.Index))
	if errors.Is(err, pgx.ErrNoRows) || inState(err, undefinedTable) {
		return at, false, nil
	}
	return at, err == nil, d.judge(err)
}

// rowsOf is the condition for a topic's offsets, for messages. Neither name can hold a quote.
func (d *database) rowsOf(p runner.Partition) string {
	return fmt.Sprintf("sink = '%s' AND topic = '%s'", d.name, p.Topic)
}

// move sets the offset within a transaction. It locks the row, so no takeover comes between it and the commit.
func (d *database) move(ctx context.Context, tx pgx.Tx, b batch) error {
	moved, err := tx.Exec(ctx, moveRow, d.name, b.Topic, b.Index, b.Token, b.From, b.Next)
	if err != nil {
		return offsetsError{err}
	}
	if moved.RowsAffected() != 1 {
		return errFenced
	}
	return nil
}

// verify notices that the database has gone back, as by a restore or a failover, while there is nothing to write.
// It ignores the token: were two workers to take an idle partition from each other, they would never stop.
func (d *database) verify(ctx context.Context, b batch) error {
	var current bool
	if err := d.pool.QueryRow(ctx, checkRow, d.name, b.Topic, b.Index, b.From).Scan(&current); err != nil {
		return offsetsError{err}
	}
	if !current {
		return fmt.Errorf("the database no longer holds offset %d, or is read-only", b.From)
	}
	return nil
}
