package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/runner"
)

// Table is a PostgreSQL table with the topic of its changes. It belongs to no job or source, and may be shared.
type Table[K, V any] struct {
	name  string
	topic *processor.Topic[K, Change[V]]
	rows  rowCodec[V]
}

// NewTable describes a table, which is named as in SQL, such as sales.orders.
//
// V is a [Row], or a struct with a field for each column that is wanted. A field's column is named by its db tag, or
// its json tag, or else in lower case. A row that lacks the column is a bad record, unless the tag is like
// `db:"note,optional"`. So is one whose value the field cannot hold. NULL needs a pointer, a slice, a map or a Scanner.
//
//	any column                          string, which is PostgreSQL's text
//	boolean                             bool
//	smallint, integer, bigint, numeric  an integer, a float, json.Number, big.Rat
//	real, double precision              a float
//	bytea                               []byte
//	date, timestamp, timestamptz        time.Time, in UTC
//	time, interval without months       time.Duration
//	json, jsonb                         json.RawMessage, a struct, a map, a slice
//	an array of one dimension           a slice
//	uuid, inet and others               a type that is a sql.Scanner and a driver.Valuer, or has a text encoding
//
// K is the type of the primary key's column, or a struct with a field for each of its columns. A string fits any key.
func NewTable[K, V any](table, topic string) *Table[K, V] {
	rows := newRowCodec[V]()
	return &Table[K, V]{name: table, rows: rows, topic: processor.NewTopic[K, Change[V]](topic, newKeyCodec[K](), changeCodec[V]{rows})}
}

// Topic is that of the table's changes, for streams, sinks and tests.
func (t *Table[K, V]) Topic() *processor.Topic[K, Change[V]] { return t.topic }

func (t *Table[K, V]) route() runner.Route { return runner.Route{Table: t.name, Topic: t.topic.Name()} }

// View is [processor.ViewOf] for the table: it holds its rows, as JSON. An unchanged column keeps its value.
//
// The record is bad if the view has no such value, as after a changed primary key, or if it is a [Truncate].
func (t *Table[K, V]) View(job *processor.Job, name string) *processor.View[K, V] {
	keyed := processor.Map(processor.From(job.Stage(name), t.topic), func(_ context.Context, _ *processor.Tx, r processor.Record[K, Change[V]]) (Change[V], error) {
		switch {
		case r.Value.Op == Truncate:
			return r.Value, fmt.Errorf("table %s was truncated or is being read again, and the view would keep its old rows if this were set aside: give the table a new topic, and the view a new name", t.name)
		case r.NullKey:
			return r.Value, errors.New("the change has no key: give table " + t.name + " a primary key")
		}
		return r.Value, nil
	})
	return processor.Apply(keyed, name, codec.JSON[V](), func(old V, found bool, r processor.Record[K, Change[V]]) (row V, keep bool, err error) {
		if r.Value.Op == Delete {
			return row, false, nil
		}
		row = r.Value.Row
		for _, column := range r.Value.Unchanged {
			if !t.rows.takeOver(&row, old, found, column) {
				return row, false, fmt.Errorf("the change leaves out column %q, and %s has no earlier value for its key: run ALTER TABLE %s REPLICA IDENTITY FULL, or drop that field", column, name, t.name)
			}
		}
		return row, true, nil
	})
}

// takeOver copies a column from the old row. It reports false if the row wants a value that is not known.
func (c rowCodec[V]) takeOver(row *V, old V, found bool, column string) bool {
	if texts, untyped := any(*row).(Row); untyped {
		texts[column], found = any(old).(Row)[column]
		return found
	}
	field, wanted := c.fields.Find(column)
	if wanted {
		reflect.ValueOf(row).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(old).FieldByIndex(field.Index))
	}
	return found || !wanted
}
