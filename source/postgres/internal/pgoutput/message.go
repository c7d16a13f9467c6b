// Package pgoutput reads and writes the messages of PostgreSQL's logical replication, in version 1 of the protocol.
// It does no I/O, and allocates nothing for a change of a row.
package pgoutput

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Kind says what a message is.
type Kind byte

// The kinds. Other is one that says nothing about rows.
const (
	Other     Kind = 0
	Keepalive Kind = 'k'
	Begin     Kind = 'B'
	Commit    Kind = 'C'
	Describe  Kind = 'R'
	Insert    Kind = 'I'
	Update    Kind = 'U'
	Delete    Kind = 'D'
	Truncate  Kind = 'T'
)

// Presence says whether a [Value] has its text.
type Presence byte

// The presences.
const (
	Present   Presence = 't'
	Null      Presence = 'n'
	Unchanged Presence = 'u' // a long value that the log leaves out
)

// Value is one column of a row.
type Value struct {
	Is   Presence
	Text []byte
}

// Transaction identifies a committed transaction.
type Transaction struct {
	Commit LSN    `json:"commit"` // where its commit record starts; transactions come in this order
	XID    uint32 `json:"xid"`
	Micros int64  `json:"micros"` // the time of its commit, since 1970
}

// Relation is a table as it was at that place in the log.
type Relation struct {
	OID     uint32
	Columns []Column
}

// Column is one of a relation.
type Column struct {
	Name       string
	Type       uint32
	Identifies bool // it is part of the replica identity
}

// Message holds the fields of every kind. Its rows point into the bytes that were parsed.
type Message struct {
	Kind Kind
	Sent int64 // by the server's clock, in microseconds since 1970

	// Reached is, for Keepalive and Commit, a place before which every commit has been sent.
	Reached     LSN
	WantsReply  bool        // Keepalive
	Transaction Transaction // Begin
	Relation    *Relation   // Describe; it may be kept

	Tables     []uint32 // one for a change of a row, any number for Truncate
	Old, New   []Value  // empty if the message has no such row
	OldIsWhole bool     // otherwise Old has only the replica identity, and nulls
}

// epoch is 2000-01-01, from which PostgreSQL counts microseconds.
const epoch = 946_684_800_000_000

var errMalformed = errors.New("a replication message is malformed")

// Parse fills m from the body of a CopyData message, and reuses m's memory.
func (m *Message) Parse(data []byte) error {
	r := &kbin.Reader{Src: data}
	m.Tables, m.Old, m.New, m.OldIsWhole = m.Tables[:0], m.Old[:0], m.New[:0], false
	var err error
	switch frame := r.Int8(); frame {
	case 'k':
		m.Kind, m.Reached, m.Sent, m.WantsReply = Keepalive, LSN(r.Int64()), r.Int64()+epoch, r.Bool()
	case 'w':
		r.Span(16) // two places in the log, neither of which is safe to resume from
		m.Sent = r.Int64() + epoch
		err = m.parseBody(r)
	default:
		err = fmt.Errorf("%w: it starts with %q", errMalformed, byte(frame))
	}
	if err == nil && (!r.Ok() || len(r.Src) > 0) {
		return errMalformed
	}
	return err
}

func (m *Message) parseBody(r *kbin.Reader) (err error) {
	switch m.Kind = Kind(r.Int8()); m.Kind {
	case Begin:
		m.Transaction = Transaction{Commit: LSN(r.Int64()), Micros: r.Int64() + epoch, XID: r.Uint32()}
	case Commit:
		r.Span(9) // flags, and the start of the commit record
		m.Reached = LSN(r.Int64())
		r.Span(8) // the time, as in Begin
	case Describe:
		m.Relation = parseRelation(r)
	case Insert, Update, Delete:
		m.Tables = append(m.Tables, r.Uint32())
		return m.parseRows(r)
	case Truncate:
		count := r.Uint32()
		r.Span(1) // CASCADE and RESTART IDENTITY
		for ; count > 0 && r.Ok(); count-- {
			m.Tables = append(m.Tables, r.Uint32())
		}
	case 'O', 'Y': // an origin; the name of a type
		m.Kind, r.Src = Other, nil
	default:
		return fmt.Errorf("%w: its kind is %q", errMalformed, byte(m.Kind))
	}
	return nil
}

func (m *Message) parseRows(r *kbin.Reader) (err error) {
	tag := r.Int8()
	hasOld := tag == 'K' || tag == 'O'
	if hasOld && m.Kind == Insert || !hasOld && m.Kind == Delete {
		return errMalformed
	}
	if hasOld {
		m.OldIsWhole = tag == 'O'
		m.Old, err = parseRow(r, m.Old)
		if err != nil || m.Kind == Delete {
			return err
		}
		tag = r.Int8()
	}
	if tag != 'N' {
		return errMalformed
	}
	m.New, err = parseRow(r, m.New)
	return err
}

func parseRow(r *kbin.Reader, row []Value) ([]Value, error) {
	for range r.Uint16() {
		v := Value{Is: Presence(r.Int8())}
		switch v.Is {
		case Present:
			v.Text = r.Span(int(r.Int32()))
		case Null, Unchanged:
		default:
			return row, errMalformed
		}
		row = append(row, v)
	}
	return row, nil
}

func parseRelation(r *kbin.Reader) *Relation {
	relation := &Relation{OID: r.Uint32()}
	parseString(r) // its schema
	parseString(r) // its name
	r.Span(1)      // the kind of its replica identity
	for count := r.Uint16(); count > 0 && r.Ok(); count-- {
		relation.Columns = append(relation.Columns, Column{Identifies: r.Int8()&1 != 0, Name: parseString(r), Type: r.Uint32()})
		r.Span(4) // the type's modifier
	}
	return relation
}

func parseString(r *kbin.Reader) string {
	text := string(r.Span(bytes.IndexByte(r.Src, 0)))
	r.Span(1)
	return text
}

// Status is the body of the message that tells the server what it need not send again. Zero tells it nothing.
func Status(safe LSN, now time.Time, wantsReply bool) []byte {
	body := []byte{'r'}
	for range 3 { // written, flushed and applied
		body = binary.BigEndian.AppendUint64(body, uint64(safe))
	}
	return kbin.AppendBool(kbin.AppendInt64(body, now.UnixMicro()-epoch), wantsReply)
}
