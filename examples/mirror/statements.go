package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-streams/lockstep/processor"
	sink "github.com/lockstep-streams/lockstep/sink/postgres"
	source "github.com/lockstep-streams/lockstep/source/postgres"
)

// target is the name of a table in the target database.
type target string

// statements does to the target what a change did to the source.
func (t target) statements(r processor.Record[string, source.Change[source.Row]]) (statements []sink.Statement, err error) {
	c, name := r.Value, string(t)
	key := source.Row{}
	for _, column := range c.KeyColumns {
		key[column] = c.Row[column]
	}
	switch {
	case r.Tombstone || r.Partition > 0:
		return nil, errors.New("the topic must have one partition, and only the source's records")
	case c.Op == source.Truncate:
		statements = append(statements, sink.SQL("DELETE FROM "+quoteTable(name)))
	case len(key) == 0:
		if c.Old != nil {
			statements = append(statements, t.deleteOne(*c.Old))
		}
		if c.Op != source.Delete {
			statements = append(statements, sink.Insert(name, values(c.Row)))
		}
	case c.Op == source.Delete:
		statements = append(statements, sink.Delete(name, values(c.OldKey)))
	case c.OldKey != nil:
		statements = t.update(c.OldKey, c.Row)
	case len(c.Unchanged) == 0:
		statements = append(statements, sink.Upsert(name, values(key), values(c.Row)))
	case c.Op == source.Update:
		statements = t.update(key, c.Row)
	default:
		return nil, fmt.Errorf("the row is new to the target, and the change leaves out %q: give the table REPLICA IDENTITY FULL", c.Unchanged)
	}
	return statements, nil
}

// update leaves alone the columns that the row lacks, and those of the key that stay, since an identity column may not be set.
func (t target) update(key, row source.Row) []sink.Statement {
	row = maps.Clone(row)
	maps.DeleteFunc(row, func(column string, text *string) bool { return key[column] != nil && *key[column] == *text })
	if len(row) == 0 {
		return nil
	}
	var p parameters
	set, where := p.each(row, "%s = %s", ", "), p.each(key, "%s = %s", " AND ")
	return []sink.Statement{sink.SQL(fmt.Sprintf("UPDATE %s SET %s WHERE %s", quoteTable(string(t)), set, where), p...)}
}

// deleteOne is for a table without a key, which may have equal rows. It compares texts, since some types have no "=",
// and others take 1.0 for 1.00. The CASE gives each parameter its column's type.
func (t target) deleteOne(row source.Row) sink.Statement {
	var p parameters
	where := p.each(row, `%[1]s::text COLLATE "C" IS NOT DISTINCT FROM (CASE WHEN false THEN %[1]s ELSE %[2]s END)::text`, " AND ")
	return sink.SQL(fmt.Sprintf("DELETE FROM %s WHERE (tableoid, ctid) = (SELECT tableoid, ctid FROM %[1]s WHERE %s LIMIT 1)", quoteTable(string(t)), where), p...)
}

// parameters are the values of a statement.
type parameters []any

// each adds a row's values, and joins what the format makes of each one's column and parameter.
func (p *parameters) each(row source.Row, format, separator string) string {
	var terms []string
	plain := values(row)
	for _, column := range slices.Sorted(maps.Keys(row)) {
		*p = append(*p, plain[column])
		terms = append(terms, fmt.Sprintf(format, pgx.Identifier{column}.Sanitize(), fmt.Sprintf("$%d", len(*p))))
	}
	return strings.Join(terms, separator)
}

func values(row source.Row) sink.Row {
	plain := make(sink.Row, len(row))
	for column, text := range row {
		plain[column] = nil
		if text != nil {
			plain[column] = *text
		}
	}
	return plain
}
