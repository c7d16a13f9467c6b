// Package table turns Go structs into Parquet files, and changes no value on the way.
//
// It does so in two steps. [Schema.Append] checks a row and flattens it into bytes, which can wait on a disk.
// A [Writer] makes a file of such bytes.
//
// The bytes are a sequence of values. Each is its column's number as a varint, and its repetition and definition
// levels as a byte each. Unless it is null, the length as a varint and Parquet's plain encoding follow. They never
// outlive the process, and so have no version.
package table

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/lockstep-streams/lockstep/internal/fields"
)

// maxDepth keeps the levels within a byte.
const maxDepth = 64

// Schema is the columns of a struct. It is safe for concurrent use.
type Schema struct {
	parquet *parquet.Schema
	names   []string // of the outermost columns
	columns []Column
	flatten flatten
}

// Column is one that holds values, as opposed to other columns.
type Column struct {
	Path string // such as items[].price
	Type string

	kind    parquet.Kind
	defined byte // the definition level of a value that is not null
}

// flatten appends a value, which must be addressable. Its first part in each column gets the repetition level given.
type flatten func(out []byte, v reflect.Value, repetition byte) ([]byte, error)

// place is where in a row a type stands.
type place struct {
	path   string
	option string // from the tag; it reaches through pointers, lists and a map's values
	// defined counts the nullable and repeated nodes around it, and repeated only the latter.
	defined, repeated byte
	within            []reflect.Type
}

// SchemaOf takes a struct, or a pointer to one.
func SchemaOf(t reflect.Type) (*Schema, error) {
	row := t
	if t.Kind() == reflect.Pointer {
		row = t.Elem()
	}
	if !fields.HasColumns(row) {
		return nil, fmt.Errorf("a row must be a struct with exported fields, and %s is not", t)
	}
	s := &Schema{}
	root, flattenRow, err := s.group(row, place{})
	if err != nil {
		return nil, err
	}
	s.parquet, s.names, s.flatten = parquet.NewSchema("row", root), root.order, flattenRow
	return s, nil
}

// Columns lists them in the order of the fields.
func (s *Schema) Columns() []Column { return s.columns }

// Has reports whether an outermost column has that name, in any case.
func (s *Schema) Has(name string) bool { return containsFold(s.names, name) }

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// Append adds an addressable row to out, or says which value does not fit.
func (s *Schema) Append(out []byte, row reflect.Value) ([]byte, error) {
	if row = reflect.Indirect(row); !row.IsValid() {
		return nil, errors.New("its row is a nil pointer")
	}
	return s.flatten(out, row, 0)
}

// node returns a type's part of the schema, and adds its columns.
func (s *Schema) node(t reflect.Type, at place) (parquet.Node, flatten, error) {
	if slices.Contains(at.within, t) || len(at.within) > maxDepth {
		return nil, nil, fmt.Errorf("column %q: %s contains itself or nests too deeply, which Parquet cannot hold: use json.RawMessage", at.path, t)
	}
	at.within = append(slices.Clip(at.within), t)
	if !isNullable(t) {
		return s.notNull(t, at)
	}
	inner, first := at, len(s.columns)
	inner.defined++
	isPointer := t.Kind() == reflect.Pointer
	if isPointer {
		if t = t.Elem(); isNullable(t) {
			return nil, nil, fmt.Errorf("column %q: a pointer to %s has two kinds of nil, and Parquet has one null: drop the pointer", at.path, t)
		}
	}
	node, present, err := s.notNull(t, inner)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	return parquet.Optional(node), func(out []byte, v reflect.Value, repetition byte) ([]byte, error) {
		if v.IsNil() {
			return appendNulls(out, first, end, repetition, at.defined), nil
		}
		return present(out, reflect.Indirect(v), repetition)
	}, nil
}

func isNullable(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
}

func (s *Schema) notNull(t reflect.Type, at place) (parquet.Node, flatten, error) {
	l, err := leafOf(t, at.option)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("column %q: %w", at.path, err)
	case l != nil:
		return l.node, s.addColumn(l, at), nil
	case t.Kind() == reflect.Struct:
		return s.group(t, at)
	case t.Kind() == reflect.Map:
		return s.mapOf(t, at)
	}
	return s.list(t, at)
}

func (s *Schema) addColumn(l *leaf, at place) flatten {
	column := len(s.columns)
	s.columns = append(s.columns, Column{Path: at.path, Type: l.name, kind: l.node.Type().Kind(), defined: at.defined})
	return func(out []byte, v reflect.Value, repetition byte) ([]byte, error) {
		out, err := l.append(appendLevels(out, column, repetition, at.defined), v)
		if err != nil {
			return nil, fmt.Errorf("column %q (%s) %w", at.path, l.name, err)
		}
		return out, nil
	}
}

func appendLevels(out []byte, column int, repetition, definition byte) []byte {
	return append(binary.AppendUvarint(out, uint64(column)), repetition, definition)
}

// appendNulls marks, in each of a node's columns, that the node is null or empty.
func appendNulls(out []byte, first, end int, repetition, definition byte) []byte {
	for column := first; column < end; column++ {
		out = appendLevels(out, column, repetition, definition)
	}
	return out
}

// orderedGroup keeps the order of a struct's fields, where parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	order []string
}

func (g orderedGroup) Fields() []parquet.Field {
	return slices.SortedFunc(slices.Values(g.Group.Fields()), func(a, b parquet.Field) int {
		return slices.Index(g.order, a.Name()) - slices.Index(g.order, b.Name())
	})
}

func (s *Schema) group(t reflect.Type, at place) (orderedGroup, flatten, error) {
	g := orderedGroup{Group: parquet.Group{}}
	all, err := fields.Of(t, "parquet")
	if err != nil {
		return g, nil, err
	}
	if len(all) == 0 {
		return g, nil, fmt.Errorf("%s has no field that is a column", t)
	}
	parts := make([]flatten, len(all))
	for i, f := range all {
		name := cmp.Or(f.Column, strings.ToLower(f.Name))
		if containsFold(g.order, name) { // Most readers ignore case.
			return g, nil, fmt.Errorf("two fields of %s are the column %q: give one a parquet tag", t, name)
		}
		inner := at
		inner.path, inner.option = strings.TrimPrefix(at.path+"."+name, "."), f.Options
		if g.Group[name], parts[i], err = s.node(f.Type, inner); err != nil {
			return g, nil, err
		}
		g.order = append(g.order, name)
	}
	return g, func(out []byte, v reflect.Value, repetition byte) (_ []byte, err error) {
		for i, part := range parts {
			if out, err = part(out, v.FieldByIndex(all[i].Index), repetition); err != nil {
				return nil, err
			}
		}
		return out, nil
	}, nil
}

// inside is the place of a list's or a map's entries.
func (p place) inside(suffix string) place {
	p.path, p.defined, p.repeated = p.path+suffix, p.defined+1, p.repeated+1
	return p
}

func (s *Schema) list(t reflect.Type, at place) (parquet.Node, flatten, error) {
	inner, first := at.inside("[]"), len(s.columns)
	node, element, err := s.node(t.Elem(), inner)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	return parquet.List(node), func(out []byte, v reflect.Value, repetition byte) (_ []byte, err error) {
		if v.Len() == 0 {
			return appendNulls(out, first, end, repetition, at.defined), nil
		}
		for i := range v.Len() {
			if out, err = element(out, v.Index(i), repetition); err != nil {
				return nil, err
			}
			repetition = inner.repeated
		}
		return out, nil
	}, nil
}

func (s *Schema) mapOf(t reflect.Type, at place) (parquet.Node, flatten, error) {
	// Keys of other kinds can differ in Go and be equal in the file, which readers then refuse as a whole.
	if zero := reflect.Zero(t.Key()); zero.Kind() != reflect.String && !zero.CanInt() && !zero.CanUint() && t.Key() != uuidType {
		return nil, nil, fmt.Errorf("column %q: a map's keys must be strings, integers or UUIDs, and %s is not", at.path, t.Key())
	}
	keys, values, first := at.inside("[key]"), at.inside("[value]"), len(s.columns)
	keyLeaf := plainLeaf(t.Key())
	key := s.addColumn(keyLeaf, keys)
	valueNode, value, err := s.node(t.Elem(), values)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	return parquet.Map(keyLeaf.node, valueNode), func(out []byte, v reflect.Value, repetition byte) (_ []byte, err error) {
		if v.Len() == 0 {
			return appendNulls(out, first, end, repetition, at.defined), nil
		}
		k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem() // A map's own are not addressable.
		for entries := v.MapRange(); entries.Next(); repetition = values.repeated {
			k.SetIterKey(entries)
			e.SetIterValue(entries)
			if out, err = key(out, k, repetition); err != nil {
				return nil, err
			}
			if out, err = value(out, e, repetition); err != nil {
				return nil, err
			}
		}
		return out, nil
	}, nil
}
