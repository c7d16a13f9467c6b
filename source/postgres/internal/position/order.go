package position

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Cursor is how far a table has been read in its [Order].
type Cursor struct {
	Rank []byte `json:"rank"` // nil before the first row
	// Copies counts the covered rows of that very rank. There can be several only in a table without a key.
	Copies int64 `json:"copies"`
}

// Covers reports whether an existing row of this rank counts as read. Of equal rows, those that were read change first.
func (c Cursor) Covers(rank []byte) bool {
	order := bytes.Compare(rank, c.Rank)
	return order < 0 || order == 0 && c.Copies > 0
}

// Gains reports whether a new row is covered. One of the cursor's own rank is left to the next snapshot.
func (c Cursor) Gains(rank []byte) bool { return bytes.Compare(rank, c.Rank) < 0 }

// Loses notes that a row is gone, and reports whether it was covered.
func (c *Cursor) Loses(rank []byte) bool {
	covered := c.Covers(rank)
	if covered && bytes.Equal(rank, c.Rank) {
		c.Copies--
	}
	return covered
}

// Pass notes a row that was read. It reports false if the row is out of order.
func (c *Cursor) Pass(rank []byte) bool {
	order := bytes.Compare(rank, c.Rank)
	if order > 0 {
		c.Rank, c.Copies = append(c.Rank[:0], rank...), 0
	}
	c.Copies++
	return order >= 0
}

// The sizes of a column in a rank.
const integerSize, uuidSize = 8, 36

// Order is that in which a table is read. PostgreSQL sorts by it, and the source compares the stream's rows by it, so
// the two must agree without fail. Integers and UUIDs sort alike everywhere, and their index is used. Anything else may
// follow a collation or an extension's rules, so it goes by a digest of its text.
type Order struct {
	columns []pgoutput.Column // the key's, or else all
	keyed   bool
	indexed bool
}

// OrderOf returns a table's.
func OrderOf(s catalog.Shape) Order {
	all := s.Relation()
	if len(s.Key) == 0 {
		return Order{columns: all}
	}
	o := Order{keyed: true, indexed: true}
	for _, name := range s.Key {
		if i := slices.IndexFunc(all, func(c pgoutput.Column) bool { return c.Name == name }); i >= 0 {
			o.columns = append(o.columns, all[i])
			o.indexed = o.indexed && slices.Contains([]uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.UUIDOID}, all[i].Type)
		}
	}
	return o
}

// Equal reports whether a cursor means the same in both.
func (o Order) Equal(other Order) bool {
	return o.keyed == other.keyed && slices.Equal(o.columns, other.columns)
}

func (o Order) rankSize() (size int) {
	if !o.indexed {
		return sha256.Size
	}
	for _, c := range o.columns {
		if c.Type == pgtype.UUIDOID {
			size += uuidSize
		} else {
			size += integerSize
		}
	}
	return size
}

// Clauses are those of a query for the rows after a cursor, from WHERE on.
func (o Order) Clauses(after Cursor) (sql string, args []string) {
	var terms []string
	for _, c := range o.columns {
		name := pgx.Identifier{c.Name}.Sanitize()
		if !o.indexed {
			// format gives the type's own text, as the stream does. A cast may not, as for a boolean.
			name = fmt.Sprintf(`CASE WHEN num_nulls(%s) = 1 THEN '\xff'::bytea ELSE convert_to(format('%%s', %[1]s), 'UTF8') END || '\x00'::bytea`, name)
		}
		terms = append(terms, name)
	}
	rank := strings.Join(terms, ", ")
	if !o.indexed {
		rank = "sha256(" + strings.Join(terms, " || ") + ")"
	}
	if after.Rank == nil {
		return "ORDER BY " + rank, nil
	}
	args = o.texts(after.Rank)
	var places []string
	for i := range args {
		places = append(places, "$"+strconv.Itoa(i+1))
	}
	return fmt.Sprintf("WHERE (%s) >= (%s) ORDER BY %[1]s OFFSET %[3]d", rank, strings.Join(places, ", "), after.Copies), args
}

// texts turns a rank back into values for PostgreSQL.
func (o Order) texts(rank []byte) (texts []string) {
	if !o.indexed {
		return []string{`\x` + hex.EncodeToString(rank)}
	}
	for _, c := range o.columns {
		if c.Type == pgtype.UUIDOID {
			texts, rank = append(texts, string(rank[:uuidSize])), rank[uuidSize:]
		} else {
			texts, rank = append(texts, strconv.FormatInt(int64(binary.BigEndian.Uint64(rank)^signBit), 10)), rank[integerSize:]
		}
	}
	return texts
}

// signBit is flipped in a rank, so that negative numbers sort first.
const signBit = 1 << 63

// A Ranker gives rows their places in an order, as bytes that compare alike.
type Ranker struct {
	order  Order
	places []int // of the order's columns in a row
	text   []byte
}

// Ranker returns one for rows with these columns, or nil if the order does not apply to them.
func (o Order) Ranker(columns []pgoutput.Column) *Ranker {
	r := &Ranker{order: o}
	for _, want := range o.columns {
		r.places = append(r.places, slices.IndexFunc(columns, func(c pgoutput.Column) bool { return c.Name == want.Name && c.Type == want.Type }))
	}
	if slices.Contains(r.places, -1) || !o.keyed && len(columns) != len(o.columns) {
		return nil
	}
	return r
}

// Append appends a row's rank.
func (r *Ranker) Append(dst []byte, row []pgoutput.Value) []byte {
	if !r.order.indexed {
		return r.appendDigest(dst, row)
	}
	for i, place := range r.places {
		if r.order.columns[i].Type == pgtype.UUIDOID {
			dst = append(dst, row[place].Text...)
		} else {
			number, _ := strconv.ParseInt(string(row[place].Text), 10, 64) // PostgreSQL has printed it.
			dst = binary.BigEndian.AppendUint64(dst, uint64(number)^signBit)
		}
	}
	return dst
}

// appendDigest does what the SQL of [Order.Clauses] does. Text in UTF-8 holds neither 0x00 nor 0xff.
func (r *Ranker) appendDigest(dst []byte, row []pgoutput.Value) []byte {
	r.text = r.text[:0]
	for _, place := range r.places {
		if row[place].Is == pgoutput.Null {
			r.text = append(r.text, 0xff)
		}
		r.text = append(append(r.text, row[place].Text...), 0)
	}
	digest := sha256.Sum256(r.text)
	return append(dst, digest[:]...)
}
