package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A preparer runs the user's statements in one transaction.
//
// It prepares each of them afresh. Behind a pooler, the next transaction may run in another session, which lacks what
// this one prepared and may hold what another worker did. A column's type may also have changed by then.
type preparer struct {
	tx       pgx.Tx
	warn     func(what string)
	prepared map[string]*prepared // by SQL
	encoder  pgx.ExtendedQueryBuilder
	scratch  []byte // never nil, which pgx would take for NULL
}

type prepared struct {
	*pgconn.StatementDescription
	parameters []parameter
}

// A valueError is the fault of a record's values, found before they were sent.
type valueError struct{ error }

func (e valueError) Unwrap() error { return e.error }

func (d *database) newPreparer(tx pgx.Tx) *preparer {
	return &preparer{tx: tx, warn: d.warnOnce, scratch: []byte{}, prepared: map[string]*prepared{}}
}

// pipeline sends the statements in one round trip, once they are prepared.
func (p *preparer) pipeline(ctx context.Context, statements []Statement) error {
	if len(statements) == 0 {
		return nil
	}
	var batch pgconn.Batch
	for _, s := range statements {
		if err := p.queue(ctx, &batch, s); err != nil {
			return err
		}
	}
	return p.tx.Conn().PgConn().ExecBatch(ctx, &batch).Close()
}

func (p *preparer) queue(ctx context.Context, batch *pgconn.Batch, s Statement) (err error) {
	if len(s.args) == 0 {
		batch.ExecParams(s.sql, nil, nil, nil, nil)
		return nil
	}
	if named, ok := s.args[0].(pgx.QueryRewriter); ok {
		if s.sql, s.args, err = named.RewriteQuery(ctx, p.tx.Conn(), s.sql, s.args[1:]); err != nil {
			return valueError{err}
		}
	}
	statement, err := p.prepare(ctx, s)
	if err != nil {
		return err
	}
	if err := p.encode(statement, s.args); err != nil {
		return valueError{err}
	}
	if err := s.checkKey(p.encoder.ParamValues); err != nil {
		return valueError{err}
	}
	batch.ExecPrepared(statement.Name, p.encoder.ParamValues, p.encoder.ParamFormats, nil)
	return nil
}

func (p *preparer) prepare(ctx context.Context, s Statement) (*prepared, error) {
	if known := p.prepared[s.sql]; known != nil {
		return known, nil
	}
	// Closing a name that the session does not have is no error.
	session, name := p.tx.Conn().PgConn(), fmt.Sprint("lockstep_sink_", len(p.prepared))
	if err := session.Deallocate(ctx, name); err != nil {
		return nil, err
	}
	description, err := session.Prepare(ctx, name, s.sql, nil)
	if err != nil {
		return nil, err
	}
	parameters, err := findParameters(ctx, p.tx, s, description.ParamOIDs)
	if err != nil {
		return nil, err
	}
	p.prepared[s.sql] = &prepared{description, parameters}
	return p.prepared[s.sql], nil
}

// encode leaves the values in p.encoder.
func (p *preparer) encode(statement *prepared, values []any) (err error) {
	defer catchPanic(&err)
	if len(values) != len(statement.parameters) {
		return fmt.Errorf("the statement takes %d values, and got %d", len(statement.parameters), len(values))
	}
	sent := make([]any, len(values))
	for i, value := range values {
		if sent[i], err = p.fit(statement, i, value); err != nil {
			return err
		}
	}
	return p.encoder.Build(p.tx.Conn().TypeMap(), statement.StatementDescription, sent)
}

// catchPanic is deferred wherever values are encoded, since a Valuer is the user's code.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// fit returns what to send for one of a statement's values.
func (p *preparer) fit(statement *prepared, i int, value any) (sent any, err error) {
	parameter := &statement.parameters[i]
	f, err := parameter.fit(value)
	if err != nil {
		return nil, err
	}
	if f.loss != "" {
		p.warn(parameter.name + " does not keep " + f.loss)
	}
	for _, column := range parameter.candidates {
		if in, err := column.fit(value); f.loss == "" && (err != nil || in.loss != "") {
			p.warn(fmt.Sprintf("PostgreSQL rounds or cuts $%d if it goes into %s, in: %.200s", i+1, column.name, statement.SQL))
		}
	}
	if f.replacement != nil {
		return f.replacement, nil
	}
	return value, nil
}

// checkKey refuses a null in the key, which equals nothing: each upsert would add a row, and no delete would find one.
func (s Statement) checkKey(encoded [][]byte) error {
	for i := 0; s.shape != nil && i < s.shape.keys; i++ {
		if encoded[i] == nil {
			return fmt.Errorf("the key's column %q is null", s.shape.columns[i])
		}
	}
	return nil
}

// isRecordsFault reports whether other values might have passed.
func isRecordsFault(err error) bool {
	_, unfit := errors.AsType[valueError](err)
	return unfit || inState(err, recordStates...)
}
