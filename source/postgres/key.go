package postgres

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/lockstep-streams/lockstep/internal/fields"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/column"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

// keyCodec reads the text of a key's only column, or an object with the texts of several.
type keyCodec[K any] struct {
	form    column.Form   // unless it has fields
	fields  column.Fields // of a struct
	mistake error
}

func newKeyCodec[K any]() (c keyCodec[K]) {
	t := reflect.TypeFor[K]()
	var err error
	if _, hasText := any(new(K)).(encoding.TextUnmarshaler); fields.HasColumns(t) && !hasText {
		c.fields, err = column.FieldsOf(t)
	} else {
		c.form, err = column.FormOf(t)
	}
	c.mistake = codec.Misconfigured(err)
	return c
}

func (c keyCodec[K]) Append(dst []byte, key K) ([]byte, error) {
	if c.mistake != nil {
		return dst, c.mistake
	}
	value := reflect.ValueOf(&key).Elem()
	if c.fields != nil {
		texts, err := c.fields.Format(value)
		if err != nil {
			return dst, err
		}
		return record.AppendKey(dst, texts)
	}
	text, err := c.form.Format(value)
	if text == nil || err != nil {
		return dst, cmp.Or(err, errors.New("a key cannot be NULL"))
	}
	return append(dst, *text...), nil
}

func (c keyCodec[K]) Decode(src []byte) (key K, err error) {
	value := reflect.ValueOf(&key).Elem()
	switch {
	case c.mistake != nil:
		return key, c.mistake
	case c.fields == nil:
		err = c.form.Parse(new(string(src)), value)
	case len(c.fields) == 1:
		err = c.fields.Parse(record.Texts{c.fields[0].Column: new(string(src))}, nil, value)
	default:
		var texts record.Texts
		if err = json.Unmarshal(src, &texts); err == nil {
			err = c.fields.Parse(texts, nil, value)
		}
	}
	if err != nil {
		return key, fmt.Errorf("the key %.80q is no %s: %w", src, value.Type(), err)
	}
	// A join makes a key's bytes from its value. If they differed, it would miss the row, or two rows would become one.
	if again, err := c.Append(nil, key); err != nil || !bytes.Equal(again, src) {
		return key, codec.Misconfigured(fmt.Errorf("a %s does not keep all of the key %.80q: give it a field for each column, and use strings for times and decimals", value.Type(), src))
	}
	return key, nil
}
