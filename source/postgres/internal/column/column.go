// Package column turns PostgreSQL's text of a value into a Go value, and back. The Go type decides how, and a value
// that it cannot hold is an error. All here is safe for concurrent use.
package column

import (
	"database/sql"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"time"
)

// Form converts the values of one Go type. A nil text is NULL.
type Form struct {
	// Parse sets a value that is zero and addressable.
	Parse func(text *string, into reflect.Value) error
	// Format takes a value that is addressable.
	Format func(value reflect.Value) (*string, error)
}

var errNull = errors.New("it is NULL, which needs a pointer")

// of makes the form of a type that has no NULL.
func of(parse func(string, reflect.Value) error, format func(reflect.Value) (string, error)) Form {
	return Form{
		Parse: func(text *string, into reflect.Value) error {
			if text == nil {
				return errNull
			}
			return parse(*text, into)
		},
		Format: func(value reflect.Value) (*string, error) {
			text, err := format(value)
			return &text, err
		},
	}
}

// orNil makes NULL of a nil pointer, slice or map.
func orNil(f Form) Form {
	return Form{
		Parse: func(text *string, into reflect.Value) error {
			if text == nil {
				return nil
			}
			return f.Parse(text, into)
		},
		Format: func(value reflect.Value) (*string, error) {
			if value.IsNil() {
				return nil, nil
			}
			return f.Format(value)
		},
	}
}

// textual is a type that has a text of its own, as a UUID or an address has.
type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// sqlValue is a type that is made for package sql, as a decimal or a NullString is.
type sqlValue interface {
	sql.Scanner
	driver.Valuer
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// FormOf returns the form of a type.
func FormOf(t reflect.Type) (Form, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return of(parseTime, formatTime), nil
	case t == reflect.TypeFor[time.Duration]():
		return of(parseDuration, formatDuration), nil
	case t == reflect.TypeFor[big.Rat]():
		return of(parseText, formatRat), nil
	case t == reflect.TypeFor[json.RawMessage]():
		return orNil(of(parseRawJSON, formatRawJSON)), nil
	case implements[sqlValue](t):
		return Form{Parse: parseSQL, Format: formatSQL}, nil
	case implements[textual](t):
		return of(parseText, formatText), nil
	}
	switch t.Kind() {
	case reflect.String:
		return of(parseString, formatString), nil
	case reflect.Bool:
		return of(parseBool, formatBool), nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64, reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return of(parseInteger, formatInteger), nil
	case reflect.Float32, reflect.Float64:
		return of(parseFloat, formatFloat), nil
	case reflect.Struct:
		return of(parseJSON, formatJSON), nil
	case reflect.Map:
		return orNil(of(parseJSON, formatJSON)), nil
	case reflect.Pointer, reflect.Slice:
		return formOfReference(t)
	}
	return Form{}, fmt.Errorf("no column can be read into a %s", t)
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func formOfReference(t reflect.Type) (Form, error) {
	if isBytes(t) {
		return orNil(of(parseBytes, formatBytes)), nil
	}
	if nested := t.Elem().Kind() == t.Kind() && !isBytes(t.Elem()); nested {
		return Form{}, fmt.Errorf("no column can be read into a %s: use a string", t)
	}
	element, err := FormOf(t.Elem())
	if t.Kind() == reflect.Slice {
		return orNil(of(element.parseArray, element.formatArray)), err
	}
	return orNil(Form{
		Parse: func(text *string, into reflect.Value) error {
			into.Set(reflect.New(t.Elem()))
			return element.Parse(text, into.Elem())
		},
		Format: func(value reflect.Value) (*string, error) { return element.Format(value.Elem()) },
	}), err
}

func parseText(text string, into reflect.Value) error {
	return into.Addr().Interface().(textual).UnmarshalText([]byte(text))
}

func formatText(value reflect.Value) (string, error) {
	text, err := value.Addr().Interface().(textual).MarshalText()
	return string(text), err
}

func parseSQL(text *string, into reflect.Value) error {
	scanner := into.Addr().Interface().(sqlValue)
	if text == nil {
		return scanner.Scan(nil)
	}
	err := scanner.Scan(*text)
	var at time.Time
	if err != nil && parseTime(*text, reflect.ValueOf(&at).Elem()) == nil { // as for sql.NullTime
		return scanner.Scan(at)
	}
	return err
}

func formatSQL(value reflect.Value) (*string, error) {
	plain, err := value.Addr().Interface().(sqlValue).Value()
	if plain == nil || err != nil {
		return nil, err
	}
	if raw, isRaw := plain.([]byte); isRaw { // It was scanned from this text.
		return new(string(raw)), nil
	}
	form, err := FormOf(reflect.TypeOf(plain))
	if err != nil {
		return nil, err
	}
	addressable := reflect.New(reflect.TypeOf(plain)).Elem()
	addressable.Set(reflect.ValueOf(plain))
	return form.Format(addressable)
}
