package avro

import (
	"encoding/binary"
	"errors"
	"fmt"

	hamba "github.com/hamba/avro/v2"
)

const (
	maxDepth = 1000
	// freeItems is how many items of arrays and maps a value may have beyond one for each of its bytes. Only items
	// without any bytes, such as nulls, need it.
	freeItems = 1 << 16
)

var errShort = errors.New("it is cut short")

// check walks a value before it is decoded. The library takes a value that is cut short for a whole one, ignores
// what follows it, and allocates or loops as much as a length in it says.
func check(schema hamba.Schema, data []byte) error {
	w := walker{rest: data, items: int64(len(data)) + freeItems}
	if w.value(schema, 0); w.err == nil && len(w.rest) > 0 {
		w.err = fmt.Errorf("%d bytes are left over", len(w.rest))
	}
	if w.err != nil {
		return fmt.Errorf("malformed Avro: %w", w.err)
	}
	return nil
}

// walker keeps its first error, and reads nothing after it.
type walker struct {
	rest  []byte
	items int64
	err   error
}

func (w *walker) fail(err error) {
	if w.rest = nil; w.err == nil {
		w.err = err
	}
}

func (w *walker) long() int64 {
	n, size := binary.Varint(w.rest)
	if size <= 0 {
		w.fail(errShort)
		return 0
	}
	w.rest = w.rest[size:]
	return n
}

func (w *walker) skip(size int64) {
	if size < 0 || size > int64(len(w.rest)) {
		w.fail(errShort)
		return
	}
	w.rest = w.rest[size:]
}

func (w *walker) value(schema hamba.Schema, depth int) {
	if depth > maxDepth {
		w.fail(fmt.Errorf("it nests more than %d levels deep", maxDepth))
	}
	if w.err != nil {
		return
	}
	switch s := schema.(type) {
	case *hamba.RefSchema:
		w.value(s.Schema(), depth)
	case *hamba.RecordSchema:
		for _, field := range s.Fields() {
			w.value(field.Type(), depth+1)
		}
	case *hamba.UnionSchema:
		if branch := w.long(); branch >= 0 && branch < int64(len(s.Types())) {
			w.value(s.Types()[branch], depth)
		} else {
			w.fail(fmt.Errorf("a union has no branch %d", branch))
		}
	case *hamba.ArraySchema:
		w.blocks(s.Items(), false, depth+1)
	case *hamba.MapSchema:
		w.blocks(s.Values(), true, depth+1)
	case *hamba.FixedSchema:
		w.skip(int64(s.Size()))
	default:
		w.scalar(schema.Type())
	}
}

func (w *walker) scalar(kind hamba.Type) {
	switch kind {
	case hamba.Boolean:
		w.skip(1)
	case hamba.Float:
		w.skip(4)
	case hamba.Double:
		w.skip(8)
	case hamba.Int, hamba.Long, hamba.Enum:
		w.long()
	case hamba.String, hamba.Bytes:
		w.skip(w.long())
	}
}

func (w *walker) blocks(item hamba.Schema, keyed bool, depth int) {
	for count := w.long(); count != 0; count = w.long() {
		sized, size := count < 0, int64(0)
		if sized {
			count, size = -count, w.long()
		}
		if w.items -= count; count < 0 || w.items < 0 {
			w.fail(errors.New("it claims more items than it can hold"))
		}
		before := len(w.rest)
		for ; count > 0 && w.err == nil; count-- {
			if keyed {
				w.scalar(hamba.String)
			}
			w.value(item, depth)
		}
		// The library skips a field that the job does not read by this size, and must land where this walk does.
		if sized && size != int64(before-len(w.rest)) {
			w.fail(errors.New("a block's size is wrong"))
		}
	}
}
