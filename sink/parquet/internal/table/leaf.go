package table

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/lockstep-streams/lockstep/internal/fields"
)

var (
	timeType = reflect.TypeFor[time.Time]()
	uuidType = reflect.TypeFor[uuid.UUID]()
	jsonType = reflect.TypeFor[json.RawMessage]()
)

// A leaf is a Go type that fills one column.
type leaf struct {
	// name is stored, to notice a column that has changed. It must stay the same for good.
	name string
	node parquet.Node
	// append adds a value's length and plain encoding. Its error continues a sentence about the column.
	append func(out []byte, v reflect.Value) ([]byte, error)
}

// leafOf returns nil for a type that is a group, a list or a map.
func leafOf(t reflect.Type, option string) (*leaf, error) {
	isText := !fields.HasColumns(t) && reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	isCollection := t.Kind() == reflect.Map || (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() != reflect.Uint8
	switch {
	case t.ConvertibleTo(timeType) && t.Kind() == reflect.Struct:
		return timeLeaf(option)
	case isCollection && !isText:
		return nil, nil
	case strings.HasPrefix(option, "decimal"):
		return decimalLeaf(t, option, isText)
	case option != "":
		return nil, fmt.Errorf("%s does not take the option %q: there is decimal(PRECISION,SCALE), and for a time millis, micros, nanos or date", t, option)
	case t == jsonType:
		return &leaf{"json", parquet.JSON(), appendJSON}, nil
	case isText && t != uuidType:
		return &leaf{"string", parquet.String(), func(out []byte, v reflect.Value) ([]byte, error) {
			text, err := textOf(v)
			if err != nil {
				return nil, err
			}
			return appendText(out, text)
		}}, nil
	case fields.HasColumns(t):
		return nil, nil
	}
	if l := plainLeaf(t); l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("Parquet has no type for %s: convert it, or leave it out with the tag `parquet:\"-\"`", t) //nolint:staticcheck // Parquet is a name.
}

// plainLeaf goes by a type's kind, and returns nil if that has no column.
func plainLeaf(t reflect.Type) *leaf {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return &leaf{"boolean", parquet.Leaf(parquet.BooleanType), func(out []byte, v reflect.Value) ([]byte, error) {
			if v.Bool() {
				return append(out, 1, 1), nil
			}
			return append(out, 1, 0), nil
		}}
	case zero.CanInt():
		bits := bitsOf(t)
		return &leaf{fmt.Sprint("int", bits), parquet.Int(bits), func(out []byte, v reflect.Value) ([]byte, error) {
			return appendBits(out, uint64(v.Int()), bits), nil
		}}
	case zero.CanUint():
		bits := bitsOf(t)
		return &leaf{fmt.Sprint("uint", bits), parquet.Uint(bits), func(out []byte, v reflect.Value) ([]byte, error) {
			return appendBits(out, v.Uint(), bits), nil
		}}
	case t.Kind() == reflect.Float32:
		return &leaf{"float", parquet.Leaf(parquet.FloatType), func(out []byte, v reflect.Value) ([]byte, error) {
			return appendBits(out, uint64(math.Float32bits(float32(v.Float()))), 32), nil
		}}
	case t.Kind() == reflect.Float64:
		return &leaf{"double", parquet.Leaf(parquet.DoubleType), func(out []byte, v reflect.Value) ([]byte, error) {
			return appendBits(out, math.Float64bits(v.Float()), 64), nil
		}}
	case t.Kind() == reflect.String:
		return &leaf{"string", parquet.String(), func(out []byte, v reflect.Value) ([]byte, error) { return appendText(out, v.String()) }}
	case t == uuidType:
		return &leaf{"uuid", parquet.UUID(), appendBinary}
	case t.Kind() == reflect.Slice:
		return &leaf{"binary", parquet.Leaf(parquet.ByteArrayType), appendBinary}
	case t.Kind() == reflect.Array && t.Len() > 0:
		return &leaf{fmt.Sprintf("binary(%d)", t.Len()), parquet.Leaf(parquet.FixedLenByteArrayType(t.Len())), appendBinary}
	}
	return nil
}

// bitsOf is the same on every machine.
func bitsOf(t reflect.Type) int {
	if t.Kind() == reflect.Int || t.Kind() == reflect.Uint || t.Kind() == reflect.Uintptr {
		return 64
	}
	return t.Bits()
}

// appendBits adds a number. Parquet keeps those of up to 32 bits in 4 bytes.
func appendBits(out []byte, number uint64, bits int) []byte {
	if bits <= 32 {
		return binary.LittleEndian.AppendUint32(append(out, 4), uint32(number))
	}
	return binary.LittleEndian.AppendUint64(append(out, 8), number)
}

func appendSized[T string | []byte](out []byte, value T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(value))), value...)
}

func appendBinary(out []byte, v reflect.Value) ([]byte, error) {
	return appendSized(out, v.Bytes()), nil
}

// appendText refuses what would make readers refuse the whole file.
func appendText(out []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("cannot hold %.40q, which is not UTF-8: use []byte", text)
	}
	return appendSized(out, text), nil
}

func appendJSON(out []byte, v reflect.Value) ([]byte, error) {
	if !json.Valid(v.Bytes()) || !utf8.Valid(v.Bytes()) {
		return nil, errors.New("cannot hold what is not JSON in UTF-8")
	}
	return appendBinary(out, v)
}

func textOf(v reflect.Value) (string, error) {
	text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return "", fmt.Errorf("got no text: %w", err)
	}
	return string(text), nil
}
