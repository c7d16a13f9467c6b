package postgres

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// maxIdentifier is the length at which PostgreSQL would cut a name short, in silence.
const maxIdentifier = 63

type verb int

const (
	insert verb = iota
	upsert
	remove
)

// A shape is all of an Insert, Upsert or Delete but its values. It never changes.
type shape struct {
	verb    verb
	table   string   // as it was given
	columns []string // the key's, and then the others
	keys    int      // how many of them are the key's
	rest    int      // the size of the Row that the others came from, which may repeat the key's

	quotedTable, quotedColumns, sql string
	err                             error
}

// recentShapes spares nearly every record the sorting and quoting of its names, which costs more than landing it.
var (
	recentShapes [256]atomic.Pointer[shape]
	shapeSeed    = maphash.MakeSeed()
)

func bind(v verb, table string, key, rest Row) Statement {
	place := maphash.String(shapeSeed, table) + uint64(v) + 3*uint64(len(rest))
	slot := &recentShapes[place%uint64(len(recentShapes))]
	s := slot.Load()
	values, fits := s.values(v, table, key, rest)
	if !fits {
		s = newShape(v, table, key, rest)
		slot.Store(s)
		values, _ = s.values(v, table, key, rest)
	}
	return Statement{sql: s.sql, args: values, shape: s, err: s.err}
}

// values lists the rows' values in the order of the columns, and reports whether the rows are of this shape.
func (s *shape) values(v verb, table string, key, rest Row) (values []any, fits bool) {
	if s == nil || s.verb != v || s.table != table || s.keys != len(key) || s.rest != len(rest) {
		return nil, false
	}
	values = make([]any, len(s.columns))
	used := len(s.columns) - s.keys // of rest's entries
	for i, column := range s.columns {
		value, found := rest[column]
		if i < s.keys {
			if found {
				used++
			}
			value, found = key[column]
		}
		if !found {
			return nil, false
		}
		values[i] = value
	}
	return values, used == len(rest)
}

func newShape(v verb, table string, key, rest Row) *shape {
	s := &shape{verb: v, table: table, keys: len(key), rest: len(rest), columns: slices.Sorted(maps.Keys(key))}
	for _, column := range slices.Sorted(maps.Keys(rest)) {
		if _, inKey := key[column]; !inKey {
			s.columns = append(s.columns, column)
		}
	}
	var names, places, matches, updates []string
	for i, column := range s.columns {
		name, place := s.quote(column), "$"+strconv.Itoa(i+1)
		names, places = append(names, name), append(places, place)
		if i < s.keys {
			matches = append(matches, name+" = "+place)
		} else {
			updates = append(updates, name+" = excluded."+name)
		}
	}
	s.quotedTable, s.quotedColumns = s.quote(strings.SplitN(table, ".", 2)...), "("+list(names)+")"
	switch into := "INSERT INTO " + s.quotedTable + " "; {
	case v != insert && len(key) == 0:
		s.err = fmt.Errorf("an upsert or a delete in %.80q needs a key of at least one column", table)
	case v == remove:
		s.sql = "DELETE FROM " + s.quotedTable + " WHERE " + strings.Join(matches, " AND ")
	case v == upsert:
		action := "NOTHING"
		if len(updates) > 0 {
			action = "UPDATE SET " + list(updates)
		}
		s.sql = fmt.Sprintf("%s%s OVERRIDING SYSTEM VALUE VALUES (%s) ON CONFLICT (%s) DO %s", into, s.quotedColumns, list(places), list(names[:s.keys]), action)
	case len(names) == 0:
		s.sql = into + "DEFAULT VALUES"
	default:
		s.sql = into + s.quotedColumns + " VALUES (" + list(places) + ")"
	}
	return s
}

func list(items []string) string { return strings.Join(items, ", ") }

// quote also notes a name that PostgreSQL would not keep.
func (s *shape) quote(parts ...string) string {
	for _, name := range parts {
		if name == "" || len(name) > maxIdentifier || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
			s.err = fmt.Errorf("%.80q cannot name a table or column: use 1 to %d bytes of text", name, maxIdentifier)
		}
	}
	return pgx.Identifier(parts).Sanitize()
}
