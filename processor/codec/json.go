package codec

import (
	"reflect"
	"sync"

	json "github.com/goccy/go-json"
)

// JSON returns a codec that follows encoding/json: it writes what json.Marshal(&v) writes, and accepts and refuses
// what json.Unmarshal does. So unknown fields are ignored, while malformed text, trailing data, a number that
// overflows its field and a fraction in an integer field are errors. Values may nest 10,000 levels deep.
//
// It is built on a faster library, and falls back on encoding/json to decode a type that holds a float32, and to
// encode one that holds an interface or a pointer to a pointer. Two known differences remain, where encoding/json
// cannot read its own output and this codec can: the "string" option on a number with a text marshaler, and a
// marshaler with a pointer receiver in an array within a map's value.
func JSON[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	c := &jsonCodec[T]{readStandard: holds(t, misread), writeStandard: holds(t, miswritten)}
	c.encoders.New = func() any {
		e := new(jsonEncoder[T])
		e.stream = json.NewEncoder(e)
		return e
	}
	return c
}

type jsonCodec[T any] struct {
	encoders sync.Pool

	readStandard, writeStandard bool // use encoding/json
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
	if c.writeStandard {
		return appendStandard(dst, v)
	}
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
	if c.readStandard {
		return decodeStandard[T](src)
	}
	var v, zero T
	if err := json.UnmarshalOf(src, &v); err != nil {
		return zero, err
	}
	return v, nil
}
