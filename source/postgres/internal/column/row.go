package column

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/fields"
)

// Field is a struct's field, and its column.
type Field struct {
	Column   string
	Index    []int
	optional bool
	form     Form
}

// Fields are those of a struct that stands for a row.
type Fields []Field

// FieldsOf names each by its db tag, or its json tag, or else in lower case.
func FieldsOf(t reflect.Type) (all Fields, err error) {
	if !fields.HasColumns(t) {
		return nil, fmt.Errorf("a row must be a postgres.Row or a struct with exported fields, and not a %s", t)
	}
	found, err := fields.Of(t, "db")
	if err != nil {
		return nil, err
	}
	for _, f := range found {
		field := Field{Column: cmp.Or(f.Column, strings.ToLower(f.Name)), Index: f.Index, optional: f.Options == "optional"}
		if field.form, err = FormOf(f.Type); err != nil {
			return nil, fmt.Errorf("field %s of %s: %w", f.Name, t, err)
		}
		if f.Tag.Get("json") == "-" {
			return nil, fmt.Errorf(`field %s of %s has the tag json:"-", so a view would lose its column`, f.Name, t)
		}
		if _, taken := all.Find(field.Column); taken {
			return nil, fmt.Errorf("two fields of %s are the column %q: give one a db tag", t, field.Column)
		}
		all = append(all, field)
	}
	return all, nil
}

// Find returns a column's field.
func (all Fields) Find(column string) (Field, bool) {
	i := slices.IndexFunc(all, func(f Field) bool { return f.Column == column })
	if i < 0 {
		return Field{}, false
	}
	return all[i], true
}

// Parse fills a struct that is zero, but for the columns that are left out.
func (all Fields) Parse(texts map[string]*string, leftOut []string, into reflect.Value) error {
	for _, f := range all {
		text, found := texts[f.Column]
		switch {
		case found:
			if err := f.form.Parse(text, into.FieldByIndex(f.Index)); err != nil {
				return fmt.Errorf("column %q: %w", f.Column, err)
			}
		case !f.optional && !slices.Contains(leftOut, f.Column):
			return fmt.Errorf("the row has no column %q, but only %.40q: correct the field's db tag, or write `db:\"%[1]s,optional\"` if the column was added later",
				f.Column, slices.Sorted(maps.Keys(texts)))
		}
	}
	return nil
}

// Format takes a struct that is addressable.
func (all Fields) Format(value reflect.Value) (texts map[string]*string, err error) {
	texts = make(map[string]*string, len(all))
	for _, f := range all {
		if texts[f.Column], err = f.form.Format(value.FieldByIndex(f.Index)); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Column, err)
		}
	}
	return texts, nil
}
