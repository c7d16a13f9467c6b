package codec

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// Tuple returns a codec for keys that are structs. They sort by their first field, then by their second, and so on,
// so a table's Range and Leading work on them. It also suits flat values in a table or a re-key, for which it costs
// less than [JSON].
//
// Every field must be exported, and be a string, a []byte, an array of bytes, an integer, a bool, a float or a
// time.Time. Once state is stored in this form, the fields keep their names, order and kinds; an integer may be
// widened. Equal keys get equal bytes: a time comes back in UTC, -0 as 0 and a nil []byte as an empty one. NaN is an error.
func Tuple[K any]() Codec[K] {
	t := reflect.TypeFor[K]()
	layout, known := tupleLayouts.Load(t)
	if !known {
		layout, _ = tupleLayouts.LoadOrStore(t, newTupleLayout(t))
	}
	return tupleCodec[K]{layout.(*tupleLayout)}
}

// tupleLayouts holds one layout for each type, so that its codecs are equal.
var tupleLayouts sync.Map

type tupleCodec[K any] struct{ layout *tupleLayout }

// tupleLayout says where a struct's fields lie. Reading them by reflection would move each value to the heap.
type tupleLayout struct {
	of      reflect.Type
	fields  []tupleField
	mistake error
}

func newTupleLayout(t reflect.Type) *tupleLayout {
	l := &tupleLayout{of: t}
	if t.Kind() != reflect.Struct {
		l.mistake = Misconfigured(fmt.Errorf("codec.Tuple needs a struct, not %s", t))
		return l
	}
	for i := range t.NumField() {
		f := t.Field(i)
		if !f.IsExported() || !sortable(f.Type) {
			l.mistake = Misconfigured(l.fieldError(i, errors.New("codec.Tuple takes exported strings, bytes, integers, bools, floats and times")))
			return l
		}
		l.fields = append(l.fields, tupleField{of: f.Type, kind: f.Type.Kind(), offset: f.Offset, size: int(f.Type.Size())})
	}
	return l
}

func (l *tupleLayout) fieldError(i int, err error) error {
	return fmt.Errorf("field %s of %s: %w", l.of.Field(i).Name, l.of, err)
}

func (c tupleCodec[K]) Append(dst []byte, key K) ([]byte, error) {
	return c.layout.append(dst, unsafe.Pointer(&key), len(c.layout.fields))
}

// AppendLeading appends the bytes that all keys start with whose first fields equal those of key.
func (c tupleCodec[K]) AppendLeading(dst []byte, key K, count int) ([]byte, error) {
	return c.layout.append(dst, unsafe.Pointer(&key), count)
}

func (c tupleCodec[K]) Decode(src []byte) (key K, _ error) {
	if err := c.layout.read(src, unsafe.Pointer(&key)); err != nil {
		var zero K
		return zero, err
	}
	return key, nil
}

func (l *tupleLayout) append(dst []byte, key unsafe.Pointer, count int) (_ []byte, err error) {
	if l.mistake != nil {
		return dst, l.mistake
	}
	if count < 0 || count > len(l.fields) {
		return dst, fmt.Errorf("%s has %d fields, not %d", l.of, len(l.fields), count)
	}
	for i := range count {
		f := &l.fields[i]
		if dst, err = f.append(dst, unsafe.Add(key, f.offset)); err != nil {
			return dst, l.fieldError(i, err)
		}
	}
	return dst, nil
}

func (l *tupleLayout) read(src []byte, key unsafe.Pointer) (err error) {
	if l.mistake != nil {
		return l.mistake
	}
	for i := range l.fields {
		f := &l.fields[i]
		if src, err = f.read(src, unsafe.Add(key, f.offset)); err != nil {
			return l.fieldError(i, err)
		}
	}
	if len(src) > 0 {
		return fmt.Errorf("%d bytes follow the last field of %s", len(src), l.of)
	}
	return nil
}
