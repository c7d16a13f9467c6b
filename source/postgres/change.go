package postgres

import (
	"maps"
	"reflect"
	"time"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/column"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

// Op says what a change is.
type Op string

// The operations.
const (
	Read   Op = "read" // a snapshot has found the row
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
	// Truncate voids all earlier changes. It has no key, and is in every partition.
	Truncate Op = "truncate"
)

// Row holds PostgreSQL's text of each column, or nil for NULL. It suits a table whose columns are not known.
type Row map[string]*string

// Change is one change of a table. A changed primary key is two: an Update under the new key, and a Delete under the old.
type Change[V any] struct {
	Op Op
	// Row is the new row. It is zero for a Delete and a Truncate.
	Row V
	// Unchanged names the columns that Row lacks, since PostgreSQL does not log a long value that an update leaves
	// alone. Under REPLICA IDENTITY FULL there are none.
	Unchanged []string
	// Old is the row before an Update or a Delete, under REPLICA IDENTITY FULL.
	Old *V
	// KeyColumns names those of the table's key, if it has one.
	KeyColumns []string
	// OldKey has their values for a Delete, and for an Update that changes them.
	OldKey Row

	// The transaction: where its commit is in the log, its id, and its time. A snapshot has no id.
	LSN  string
	XID  uint32
	Time time.Time
}

type changeCodec[V any] struct{ rows rowCodec[V] }

func (c changeCodec[V]) Decode(src []byte) (change Change[V], err error) {
	v, err := record.Parse(src)
	if err != nil {
		return change, err
	}
	change = Change[V]{Op: Op(v.Op), Unchanged: v.Unchanged, KeyColumns: v.Key, OldKey: v.OldKey, LSN: v.LSN, XID: v.XID, Time: v.Time}
	if v.Row != nil {
		err = c.rows.parse(v.Row, v.Unchanged, &change.Row)
	}
	if v.Old != nil && err == nil {
		change.Old = new(V)
		err = c.rows.parse(v.Old, nil, change.Old)
	}
	return change, err
}

func (c changeCodec[V]) Append(dst []byte, change Change[V]) (_ []byte, err error) {
	v := record.Value{
		Op: record.Op(change.Op), Unchanged: change.Unchanged, Key: change.KeyColumns, OldKey: change.OldKey, LSN: change.LSN, XID: change.XID, Time: change.Time,
	}
	if change.Op != Delete && change.Op != Truncate {
		v.Row, err = c.rows.format(&change.Row)
	}
	for _, name := range change.Unchanged {
		delete(v.Row, name)
	}
	if change.Old != nil && err == nil {
		v.Old, err = c.rows.format(change.Old)
	}
	if err != nil {
		return dst, err
	}
	return v.Append(dst)
}

// rowCodec converts between a V and the texts of its columns.
type rowCodec[V any] struct {
	fields  column.Fields // nil for a Row
	mistake error
}

func newRowCodec[V any]() rowCodec[V] {
	if reflect.TypeFor[V]() == reflect.TypeFor[Row]() {
		return rowCodec[V]{}
	}
	fields, err := column.FieldsOf(reflect.TypeFor[V]())
	return rowCodec[V]{fields, codec.Misconfigured(err)}
}

func (c rowCodec[V]) parse(texts record.Texts, leftOut []string, into *V) error {
	if row, untyped := any(into).(*Row); untyped {
		*row = texts
		return nil
	}
	if c.mistake != nil {
		return c.mistake
	}
	return c.fields.Parse(texts, leftOut, reflect.ValueOf(into).Elem())
}

func (c rowCodec[V]) format(value *V) (record.Texts, error) {
	if row, untyped := any(value).(*Row); untyped {
		return maps.Clone(*row), nil
	}
	if c.mistake != nil {
		return nil, c.mistake
	}
	return c.fields.Format(reflect.ValueOf(value).Elem())
}
