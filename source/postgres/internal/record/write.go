// Package record is the form of a change in Kafka. docs/postgres-source.md describes it.
package record

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// version is the member "v" of every value.
const version = 1

// Op says what a change is.
type Op string

// The operations.
const (
	Read     Op = "read"
	Insert   Op = "insert"
	Update   Op = "update"
	Delete   Op = "delete"
	Truncate Op = "truncate"
)

// Row has a value for each column of its [Layout].
type Row = []pgoutput.Value

// Change is what a record is made from.
type Change struct {
	Op     Op
	Row    Row // the new row, if there is one
	Old    Row // the whole old row, if it is known
	OldKey Row // a row that has the former key, if the key is gone
}

// Origin is the part of a value that says where it is from. All changes of a transaction share one.
type Origin []byte

// Set makes it that of a transaction. A snapshot's has no XID.
func (o *Origin) Set(t pgoutput.Transaction) {
	text := t.Commit.Append(append((*o)[:0], `,"lsn":"`...))
	text = strconv.AppendUint(append(text, `","xid":`...), uint64(t.XID), 10)
	text = time.UnixMicro(t.Micros).UTC().AppendFormat(append(text, `,"time":"`...), time.RFC3339Nano)
	text = append(text, '"')
	*o = text
}

// Layout writes the records of one set of columns.
type Layout struct {
	columns  []pgoutput.Column
	names    [][]byte // as JSON
	all      []int
	key      []int  // in the order of their names
	keyNames []byte // the member "key"
}

// NewLayout reports false if a column of the key is missing.
func NewLayout(columns []pgoutput.Column, key []string) (*Layout, bool) {
	l := &Layout{columns: columns}
	for i, c := range columns {
		l.names, l.all = append(l.names, appendString(nil, []byte(c.Name))), append(l.all, i)
		if slices.Contains(key, c.Name) {
			l.key = append(l.key, i)
		}
	}
	slices.SortFunc(l.key, func(a, b int) int { return strings.Compare(columns[a].Name, columns[b].Name) })
	l.keyNames = l.appendNames(nil, `,"key":[`, l.key)
	return l, len(l.key) == len(key)
}

// Key lists the key's columns by their places in a row.
func (l *Layout) Key() []int { return l.key }

// AppendKey appends a row's key: the text of its only column, or an object with the texts of several.
func (l *Layout) AppendKey(dst []byte, row Row) []byte {
	if len(l.key) == 1 {
		return append(dst, row[l.key[0]].Text...)
	}
	dst = append(dst, '{')
	for n, i := range l.key {
		if n > 0 {
			dst = append(dst, ',')
		}
		dst = appendString(append(append(dst, l.names[i]...), ':'), row[i].Text)
	}
	return append(dst, '}')
}

// AppendValue appends a change's value.
func (l *Layout) AppendValue(dst []byte, c Change, from Origin) []byte {
	dst = append(append(dst, `{"v":`...), '0'+version)
	dst = append(append(append(dst, `,"op":"`...), c.Op...), '"')
	dst = append(append(dst, from...), l.keyNames...)
	dst = l.appendRow(dst, `,"row":{`, c.Row, l.all)
	var unchanged []int
	for i, v := range c.Row {
		if v.Is == pgoutput.Unchanged {
			unchanged = append(unchanged, i)
		}
	}
	dst = l.appendNames(dst, `,"unchanged":[`, unchanged)
	dst = l.appendRow(dst, `,"old_key":{`, c.OldKey, l.key)
	dst = l.appendRow(dst, `,"old":{`, c.Old, l.all)
	return append(dst, '}')
}

func (l *Layout) appendNames(dst []byte, opening string, columns []int) []byte {
	if len(columns) == 0 {
		return dst
	}
	dst = append(dst, opening...)
	for _, i := range columns {
		dst = append(append(dst, l.names[i]...), ',')
	}
	return closeList(dst, ']')
}

func (l *Layout) appendRow(dst []byte, opening string, row Row, columns []int) []byte {
	if len(row) == 0 || len(columns) == 0 {
		return dst
	}
	dst = append(dst, opening...)
	for _, i := range columns {
		if row[i].Is != pgoutput.Unchanged {
			dst = append(append(dst, l.names[i]...), ':')
			dst = append(appendColumn(dst, l.columns[i].Type, row[i]), ',')
		}
	}
	return closeList(dst, '}')
}

// closeList puts the closing bracket in place of the last comma, if there is one.
func closeList(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func appendColumn(dst []byte, typeOID uint32, v pgoutput.Value) []byte {
	if v.Is == pgoutput.Null {
		return append(dst, "null"...)
	}
	switch typeOID {
	case pgtype.BoolOID:
		return strconv.AppendBool(dst, string(v.Text) == "t")
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		if isFinite := len(v.Text) > 0 && v.Text[len(v.Text)-1] <= '9'; isFinite { // not NaN or Infinity
			return append(dst, v.Text...)
		}
	}
	return appendString(dst, v.Text)
}

// appendString takes UTF-8, which PostgreSQL has checked. No JSON library quotes bytes without copying them first.
func appendString(dst, text []byte) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i, b := range text {
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		switch b {
		case '"', '\\':
			dst = append(dst, '\\', b)
		case '\n':
			dst = append(dst, '\\', 'n')
		default:
			dst = append(dst, '\\', 'u', '0', '0', digits[b>>4], digits[b&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}
