package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// A string ends in the bytes 0, endOfText, and a zero within it is written as 0, escapedZero. So a string sorts
// before all that continue it, and no field's bytes are the start of another value's.
const (
	endOfText   = 0x01
	escapedZero = 0xff

	signBit = 1 << 63
)

var errShortTuple = errors.New("the bytes end too soon")

// tupleField is one field of a tuple. Its methods take the field's address.
type tupleField struct {
	of     reflect.Type
	kind   reflect.Kind // that of a time is Struct
	offset uintptr
	size   int // in memory
}

func sortable(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.String, reflect.Bool, reflect.Float32, reflect.Float64:
		return true
	case reflect.Slice, reflect.Array:
		return t.Elem().Kind() == reflect.Uint8
	default:
		return kind >= reflect.Int && kind <= reflect.Uint64 || t == reflect.TypeFor[time.Time]()
	}
}

func (f *tupleField) append(dst []byte, at unsafe.Pointer) ([]byte, error) {
	switch f.kind {
	case reflect.String:
		text := *(*string)(at)
		return appendText(dst, unsafe.Slice(unsafe.StringData(text), len(text))), nil
	case reflect.Slice:
		return appendText(dst, *(*[]byte)(at)), nil
	case reflect.Array, reflect.Bool:
		return append(dst, unsafe.Slice((*byte)(at), f.size)...), nil
	case reflect.Struct:
		when := *(*time.Time)(at)
		dst = binary.BigEndian.AppendUint64(dst, uint64(when.Unix())^signBit)
		return binary.BigEndian.AppendUint32(dst, uint32(when.Nanosecond())), nil
	}
	bits, isNumber := f.numberAt(at)
	if !isNumber {
		return dst, errors.New("NaN has no place in an order")
	}
	return binary.BigEndian.AppendUint64(dst, bits), nil
}

// read sets the field from the start of src, and returns the rest.
func (f *tupleField) read(src []byte, at unsafe.Pointer) (rest []byte, err error) {
	size := 8
	switch f.kind {
	case reflect.String:
		text, rest, err := cutText(src)
		*(*string)(at) = string(text)
		return rest, err
	case reflect.Slice:
		text, rest, err := cutText(src)
		*(*[]byte)(at) = append([]byte{}, text...)
		return rest, err
	case reflect.Array, reflect.Bool:
		size = f.size
	case reflect.Struct:
		size = 12
	}
	if len(src) < size {
		return nil, errShortTuple
	}
	if !f.setFixed(src[:size], at) {
		return nil, fmt.Errorf("the bytes %x are no %s", string(src[:size]), f.of)
	}
	return src[size:], nil
}

// setFixed reports whether raw is what append writes for some value of the field's type.
func (f *tupleField) setFixed(raw []byte, at unsafe.Pointer) (valid bool) {
	switch f.kind {
	case reflect.Array:
		copy(unsafe.Slice((*byte)(at), f.size), raw)
		return true
	case reflect.Bool:
		*(*bool)(at) = raw[0] == 1
		return raw[0] <= 1
	case reflect.Struct:
		seconds, nanos := binary.BigEndian.Uint64(raw)^signBit, binary.BigEndian.Uint32(raw[8:])
		*(*time.Time)(at) = time.Unix(int64(seconds), int64(nanos)).UTC()
		return nanos < 1e9
	}
	bits := binary.BigEndian.Uint64(raw)
	f.setNumber(at, bits)
	again, isNumber := f.numberAt(at)
	return isNumber && again == bits
}

// numberAt returns an integer or a float as 64 bits that sort as it does.
func (f *tupleField) numberAt(at unsafe.Pointer) (bits uint64, isNumber bool) {
	switch {
	case f.kind == reflect.Float32:
		return sortedBits(float64(*(*float32)(at)))
	case f.kind == reflect.Float64:
		return sortedBits(*(*float64)(at))
	case f.size == 8:
		bits = *(*uint64)(at)
	case f.size == 4:
		bits = uint64(*(*uint32)(at))
	case f.size == 2:
		bits = uint64(*(*uint16)(at))
	default:
		bits = uint64(*(*uint8)(at))
	}
	if isSigned := f.kind <= reflect.Int64; isSigned {
		unused := 64 - 8*f.size
		bits = uint64(int64(bits<<unused)>>unused) ^ signBit
	}
	return bits, true
}

// setNumber undoes numberAt. A number that does not fit is cut.
func (f *tupleField) setNumber(at unsafe.Pointer, bits uint64) {
	if isSigned := f.kind <= reflect.Int64; isSigned {
		bits ^= signBit
	}
	switch {
	case f.kind == reflect.Float32:
		*(*float32)(at) = float32(floatOf(bits))
	case f.kind == reflect.Float64:
		*(*float64)(at) = floatOf(bits)
	case f.size == 8:
		*(*uint64)(at) = bits
	case f.size == 4:
		*(*uint32)(at) = uint32(bits)
	case f.size == 2:
		*(*uint16)(at) = uint16(bits)
	default:
		*(*uint8)(at) = uint8(bits)
	}
}

// sortedBits puts positive numbers above negative ones, and turns the negative ones round. -0 becomes 0.
func sortedBits(f float64) (bits uint64, isNumber bool) {
	if f < 0 {
		return ^math.Float64bits(f), true
	}
	return math.Float64bits(f) | signBit, !math.IsNaN(f)
}

func floatOf(bits uint64) float64 {
	if bits&signBit == 0 {
		return math.Float64frombits(^bits)
	}
	return math.Float64frombits(bits &^ signBit)
}

func appendText(dst, text []byte) []byte {
	for {
		zero := bytes.IndexByte(text, 0)
		if zero < 0 {
			return append(append(dst, text...), 0, endOfText)
		}
		dst = append(append(dst, text[:zero]...), 0, escapedZero)
		text = text[zero+1:]
	}
}

// cutText returns the text at the start of src, which it may alias, and the rest.
func cutText(src []byte) (text, rest []byte, err error) {
	for {
		zero := bytes.IndexByte(src, 0)
		if zero < 0 || zero+1 == len(src) {
			return nil, nil, errShortTuple
		}
		switch after := src[zero+1]; {
		case after == endOfText && text == nil:
			return src[:zero], src[zero+2:], nil
		case after == endOfText:
			return append(text, src[:zero]...), src[zero+2:], nil
		case after != escapedZero:
			return nil, nil, fmt.Errorf("a zero is followed by the byte %#x", after)
		}
		text, src = append(text, src[:zero+1]...), src[zero+2:]
	}
}
