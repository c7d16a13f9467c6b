package codec

import (
	stdjson "encoding/json"
	"reflect"
	"sync"

	json "github.com/goccy/go-json"
)

// JSON returns a codec that follows encoding/json: it writes what json.Marshal(&v) writes, and accepts and refuses
// what json.Unmarshal does. So unknown fields are ignored, while malformed text, trailing data, a number that
// overflows its field and a fraction in an integer field are errors. Values may nest 10,000 levels deep.
//
// It is built on a faster library, which departs from encoding/json in two known cases where that cannot read its
// own output: the "string" option on a number with a text marshaler, and a marshaler with a pointer
// receiver in an array that is a map's value. A type that holds a float32 is decoded by encoding/json itself.
func JSON[T any]() Codec[T] {
	c := &jsonCodec[T]{standard: misread(reflect.TypeFor[T](), map[reflect.Type]bool{})}
	c.encoders.New = func() any {
		e := new(jsonEncoder[T])
		e.stream = json.NewEncoder(e)
		return e
	}
	return c
}

type jsonCodec[T any] struct {
	encoders sync.Pool
	standard bool // decode with encoding/json
}

// A jsonEncoder gives the value a home on the heap, so that the caller's copy does not escape on each call.
type jsonEncoder[T any] struct {
	value  T
	dst    []byte
	stream *json.Encoder
}

// Write takes one whole document from the stream, which ends it with a newline.
func (e *jsonEncoder[T]) Write(line []byte) (int, error) {
	e.dst = append(e.dst, line[:len(line)-1]...)
	return len(line), nil
}

func (c *jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	e := c.encoders.Get().(*jsonEncoder[T])
	e.value, e.dst = v, dst
	err := e.stream.Encode(&e.value)
	dst = e.dst
	var zero T
	e.value, e.dst = zero, nil
	c.encoders.Put(e)
	return dst, err
}

func (c *jsonCodec[T]) Decode(src []byte) (T, error) {
	if c.standard {
		return decodeStandard[T](src)
	}
	var v, zero T
	if err := json.UnmarshalOf(src, &v); err != nil {
		return zero, err
	}
	return v, nil
}

// decodeStandard is a function of its own because its value escapes.
func decodeStandard[T any](src []byte) (T, error) {
	var v, zero T
	if err := stdjson.Unmarshal(src, &v); err != nil {
		return zero, err
	}
	return v, nil
}

// misread reports whether t holds something that the fast library decodes differently from encoding/json.
func misread(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Float32: // it is rounded twice, by way of float64
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return misread(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && misread(field.Type, seen) {
				return true
			}
		}
	}
	return false
}
