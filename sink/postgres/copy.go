package postgres

import (
	"bytes"
	"context"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
)

// leastToCopy is the shortest run of like inserts that is worth the round trips of a COPY.
const leastToCopy = 64

// copiesAsItInserts asks whether COPY does to a table just what INSERT would. It does not for a view, a foreign table,
// rules, row security, a column that refuses values, or triggers, which would run later or less often.
const copiesAsItInserts = `
	WITH RECURSIVE tree(id) AS (SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
	SELECT coalesce(bool_and(
		relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity
		AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal)
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = id AND confrelid = id)
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attidentity = 'a' AND attname = ANY ($2::text[]))
	), false) FROM tree JOIN pg_class ON oid = id`

// statementLists spares each batch a new list.
var statementLists = sync.Pool{New: func() any { return new([]Statement) }}

// execute runs the items' statements in order. A long run of inserts of one shape goes as a COPY, and all else in pipelines.
func (p *preparer) execute(ctx context.Context, items []item) error {
	list := statementLists.Get().(*[]Statement)
	statements := (*list)[:0]
	for _, it := range items {
		statements = append(statements, it.Value...)
	}
	defer func() {
		clear(statements)
		*list = statements
		statementLists.Put(list)
	}()
	sent := 0
	for end := 0; end < len(statements); {
		start := end
		end += likeInserts(statements[start:])
		if end-start < leastToCopy {
			continue
		}
		if err := p.pipeline(ctx, statements[sent:start]); err != nil {
			return err
		}
		if err := p.insertAll(ctx, statements[start:end]); err != nil {
			return err
		}
		sent = end
	}
	return p.pipeline(ctx, statements[sent:])
}

// likeInserts counts the statements at the front that could go as one COPY. It is at least 1.
func likeInserts(statements []Statement) int {
	first, count := statements[0], 1
	if first.shape != nil && first.shape.verb == insert && len(first.args) > 0 {
		for count < len(statements) && statements[count].shape != nil && statements[count].sql == first.sql {
			count++
		}
	}
	return count
}

// insertAll runs inserts of one shape.
func (p *preparer) insertAll(ctx context.Context, run []Statement) error {
	// Preparing locks the table, so that the answer below holds until the commit.
	statement, err := p.prepare(ctx, run[0])
	if err != nil {
		return err
	}
	shape, copies := run[0].shape, false
	if err := p.tx.QueryRow(ctx, copiesAsItInserts, shape.quotedTable, shape.columns).Scan(&copies); err != nil {
		return err
	}
	if !copies {
		return p.pipeline(ctx, run)
	}
	var text []byte
	for i, s := range run {
		if text, err = p.appendRow(text, statement, s.args); err != nil {
			return valueError{err}
		}
		if i == 0 {
			text = append(make([]byte, 0, min(2*len(text)*len(run), 1<<20)), text...)
		}
	}
	_, err = p.tx.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(text), "COPY "+shape.quotedTable+" "+shape.quotedColumns+" FROM STDIN")
	return err
}

// appendRow appends one line of COPY's text format.
func (p *preparer) appendRow(text []byte, statement *prepared, values []any) (_ []byte, err error) {
	defer catchPanic(&err)
	for i, value := range values {
		if text, err = p.appendValue(text, statement, i, value); err != nil {
			return nil, err
		}
		text = append(text, '\t')
	}
	text[len(text)-1] = '\n'
	return text, nil
}

func (p *preparer) appendValue(text []byte, statement *prepared, i int, value any) ([]byte, error) {
	// The commonest values need neither a check nor pgx. PostgreSQL refuses an integer that is out of range.
	oid := statement.ParamOIDs[i]
	switch v := value.(type) {
	case string:
		if oid == pgtype.TextOID {
			return appendEscaped(text, v), nil
		}
	case int64:
		if oid == pgtype.Int8OID || oid == pgtype.Int4OID {
			return strconv.AppendInt(text, v, 10), nil
		}
	}
	value, err := p.fit(statement, i, value)
	if err != nil {
		return nil, err
	}
	encoded, err := p.tx.Conn().TypeMap().Encode(oid, pgtype.TextFormatCode, value, p.scratch[:0])
	if encoded == nil {
		return append(text, `\N`...), err
	}
	p.scratch = encoded
	return appendEscaped(text, encoded), err
}

// escapes gives the letter that follows a backslash for each byte that would end a value or a row.
var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped[T string | []byte](text []byte, value T) []byte {
	plain := 0
	for i := range len(value) {
		if letter := escapes[value[i]]; letter != 0 {
			text, plain = append(append(text, value[plain:i]...), '\\', letter), i+1
		}
	}
	return append(text, value[plain:]...)
}
