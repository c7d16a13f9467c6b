// Package fields lists the fields of a struct that become columns.
package fields

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Field is one column's field.
type Field struct {
	reflect.StructField // Index leads through embedded structs
	// Column is the name from a tag, or empty.
	Column string
	// Options is what follows the name in the destination's own tag.
	Options string
}

// Of lists a struct's exported fields, with those of embedded structs in their place. A field is named by the given
// tag or else by its json tag, and is left out if that is "-".
func Of(t reflect.Type, tag string) (all []Field, err error) {
	for f := range t.Fields() {
		own, options, _ := strings.Cut(f.Tag.Get(tag), ",")
		inJSON, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		column := cmp.Or(own, inJSON)
		inlined := f.Anonymous && column == ""
		switch {
		case column == "-":
		case inlined && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf("%s embeds the pointer %s, whose columns could be missing: embed the struct, or name the field", t, f.Type)
		case inlined && HasColumns(f.Type):
			inner, err := Of(f.Type, tag)
			if err != nil {
				return nil, err
			}
			for _, field := range inner {
				field.Index = slices.Concat(f.Index, field.Index)
				all = append(all, field)
			}
		case f.IsExported():
			all = append(all, Field{f, column, options})
		}
	}
	return all, nil
}

// HasColumns reports whether a type is a struct with exported fields, unlike time.Time or big.Rat.
func HasColumns(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}
