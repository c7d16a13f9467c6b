package postgres

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/fields"
	"github.com/lockstep-streams/lockstep/processor"
)

// View is a [Sink] that keeps a table equal to a topic of changes, such as a view's: a record upserts the row of its
// key, and a tombstone deletes it.
//
// Each exported field of V is a column, named by its db tag, or its json tag, or else in lower case. A V that is no
// such struct goes into the column "value". Name the key's column, or one for each of its fields. If K is a struct,
// the names may be left to it.
func View[K, V any](opts Options, topic *processor.Topic[K, V], table string, keyColumns ...string) func(context.Context, processor.Config) error {
	statements, err := viewStatements[K, V](table, keyColumns)
	if err != nil {
		return func(context.Context, processor.Config) error {
			return fmt.Errorf("PostgreSQL sink of topic %s: %w", topic.Name(), err)
		}
	}
	opts.LatestByKey = true
	return Sink(opts, topic, statements)
}

func viewStatements[K, V any](table string, keyColumns []string) (func(processor.Record[K, V]) ([]Statement, error), error) {
	keys, err := keyMapping(reflect.TypeFor[K](), keyColumns)
	if err != nil {
		return nil, err
	}
	values, err := mappingOf(reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	if values == nil {
		values = mapping{{name: "value"}}
	}
	return func(r processor.Record[K, V]) ([]Statement, error) {
		if r.NullKey {
			return nil, errors.New("it has no key, and so no row")
		}
		key, err := keys.row(r.Key)
		if r.Tombstone || err != nil {
			return []Statement{Delete(table, key)}, err
		}
		rest, err := values.row(r.Value)
		return []Statement{Upsert(table, key, rest)}, err
	}, nil
}

// A mapping makes a Row of a Go value.
type mapping []mappedColumn

type mappedColumn struct {
	name  string
	field []int // nil for the value as a whole
}

// mappingOf returns nil for a type that is one value to the database.
func mappingOf(t reflect.Type) (m mapping, err error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !fields.HasColumns(t) || reflect.PointerTo(t).Implements(reflect.TypeFor[driver.Valuer]()) {
		return nil, nil
	}
	found, err := fields.Of(t, "db")
	for _, f := range found {
		name := cmp.Or(f.Column, strings.ToLower(f.Name))
		if slices.ContainsFunc(m, func(c mappedColumn) bool { return c.name == name }) {
			return nil, fmt.Errorf("two fields of %s are the column %q: give one a db tag", t, name)
		}
		m = append(m, mappedColumn{name, f.Index})
	}
	return m, err
}

func keyMapping(t reflect.Type, names []string) (mapping, error) {
	m, err := mappingOf(t)
	if err != nil || m != nil && len(names) == 0 {
		return m, err
	}
	if m == nil {
		m = make(mapping, 1)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(names))); len(distinct) != len(m) || len(names) != len(m) {
		return nil, fmt.Errorf("a key of type %s needs %d column names, and got %q", t, len(m), names)
	}
	for i := range m {
		m[i].name = names[i]
	}
	return m, nil
}

func (m mapping) row(value any) (Row, error) {
	row, whole := make(Row, len(m)), reflect.Indirect(reflect.ValueOf(value))
	for _, column := range m {
		switch {
		case column.field == nil:
			row[column.name] = value
		case !whole.IsValid():
			return nil, fmt.Errorf("its %T is nil, and so has no columns", value)
		default:
			row[column.name] = whole.FieldByIndex(column.field).Interface()
		}
	}
	return row, nil
}
