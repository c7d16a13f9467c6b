package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

const insertLetter = `
	INSERT INTO lockstep_dead_letters (sink, topic, partition, record_offset, timestamp_ms, key, value, header_keys, header_values, error)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`

type (
	batch = runner.Batch[[]Statement]
	item  = runner.Item[[]Statement]
)

// write commits a batch, or else finds all of its bad records.
func (d *database) write(ctx context.Context, b batch) error {
	if b.From == b.Next {
		return d.verify(ctx, b)
	}
	suspect := false
	err := d.writeWith(ctx, b, func(p *preparer) error {
		err := p.execute(ctx, b.Items)
		suspect = mayBeARecords(ctx, err)
		return err
	})
	if !suspect {
		return err
	}
	return d.writeWith(ctx, b, func(p *preparer) error {
		bad, err := p.sift(ctx, b.Items)
		if err != nil {
			return err
		}
		return errors.Join(bad...)
	})
}

// mayBeARecords reports whether a failure is worth tracing to a record.
func mayBeARecords(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !inState(err, passingStates...) && (inState(err, "") || isRecordsFault(err))
}

func (d *database) writeWith(ctx context.Context, b batch, execute func(*preparer) error) error {
	return d.transact(ctx, func(tx pgx.Tx) error {
		if err := d.move(ctx, tx, b); err != nil {
			return err
		}
		if err := execute(d.newPreparer(tx)); err != nil {
			return err
		}
		return d.keepLetters(ctx, tx, b)
	})
}

// sift executes the items that are good, in order, and returns an error for each of the others. It halves what fails.
func (p *preparer) sift(ctx context.Context, items []item) (bad []error, err error) {
	if _, err := p.tx.Exec(ctx, "SAVEPOINT records"); err != nil {
		return nil, err
	}
	var failed error
	if len(items) == 1 {
		failed = p.executeAlone(ctx, items[0])
	} else {
		failed = p.execute(ctx, items)
	}
	if failed == nil {
		_, err = p.tx.Exec(ctx, "RELEASE records")
		return nil, err
	}
	if !mayBeARecords(ctx, failed) {
		return nil, failed
	}
	if _, err := p.tx.Exec(ctx, "ROLLBACK TO records; RELEASE records"); err != nil {
		return nil, err
	}
	switch {
	case len(items) == 1 && isRecordsFault(failed):
		return []error{&runner.BadRecordError{Offset: items[0].Offset, Err: failed}}, nil
	case len(items) == 1:
		return nil, fmt.Errorf("record at offset %d: %w", items[0].Offset, failed)
	}
	half := len(items) / 2
	if bad, err = p.sift(ctx, items[:half]); err != nil {
		return nil, err
	}
	more, err := p.sift(ctx, items[half:])
	return append(bad, more...), err
}

// executeAlone gives each of an item's statements a round trip of its own.
func (p *preparer) executeAlone(ctx context.Context, it item) (err error) {
	for _, s := range it.Value {
		if len(s.args) == 0 {
			_, err = p.tx.Exec(ctx, s.sql) // It may hold several commands, which a pipeline does not take.
		} else {
			err = p.pipeline(ctx, []Statement{s})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *database) keepLetters(ctx context.Context, tx pgx.Tx, b batch) error {
	var inserts pgx.Batch
	for _, l := range b.SetAside {
		var keys, values [][]byte
		for _, h := range l.Headers() {
			keys, values = append(keys, []byte(h.Key)), append(values, h.Value)
		}
		inserts.Queue(insertLetter, d.name, d.topic, b.Index, l.Offset, l.Timestamp, l.Key, l.Value, keys, values, l.Error)
	}
	if inserts.Len() == 0 {
		return nil
	}
	if err := tx.SendBatch(ctx, &inserts).Close(); err != nil {
		return fmt.Errorf("writing to lockstep_dead_letters: %w", err)
	}
	return nil
}
