package jsonform

import (
	"bytes"
	"encoding/json"
	"reflect"
	"sync"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Typed is the JSON of one type. A codec that has its own returns it from a method JSONForm.
type Typed[T any] struct {
	Marshal func(T) ([]byte, error)
	// Unmarshal refuses a field that T does not keep.
	Unmarshal func([]byte) (T, error)
	// Equal reports whether the codec would store the same for both.
	Equal func(a, b T) bool
}

// TypedOf returns the JSON of a codec's values.
func TypedOf[T any](c codec.Codec[T]) Typed[T] {
	switch c := c.(type) {
	case interface{ JSONForm() Typed[T] }:
		return c.JSONForm()
	case interface{ Writer() any }:
		return TypedOf(c.Writer().(codec.Codec[T]))
	}
	return Typed[T]{Marshal: marshal[T], Unmarshal: unmarshal[T], Equal: func(a, b T) bool {
		if reflect.DeepEqual(a, b) {
			return true
		}
		first, firstErr := c.Append(nil, a)
		second, secondErr := c.Append(nil, b)
		return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
	}}
}

func marshal[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(&value)
	return bytes.TrimSpace(text.Bytes()), err
}

// exactCodecs holds codec.JSON of each type, which is slow to make.
var exactCodecs sync.Map

// unmarshal reads twice: encoding/json finds unknown fields, and codec.JSON numbers and lists that do not fit.
func unmarshal[T any](text []byte) (value T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, err
	}
	exact, known := exactCodecs.Load(reflect.TypeFor[T]())
	if !known {
		exact, _ = exactCodecs.LoadOrStore(reflect.TypeFor[T](), codec.JSON[T]())
	}
	return exact.(codec.Codec[T]).Decode(text)
}
