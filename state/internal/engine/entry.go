package engine

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// entry is what a store knows of one key, packed into a segment. The slice starts with it and may run on past it.
//
//	1 byte     its [marks], which only Accept and Drain change, and only until it is frozen
//	4 bytes    the value's length, above one bit that says it was read ahead and is yet to be used, and two for the kind
//	3 varints  the table's number, the key's length, the room for the value
//	the key, then the room
type entry []byte

const (
	entryHead  = 5
	entryAlign = 4
)

// kind says what an entry is evidence of.
type kind uint32

const (
	absent  kind = iota // read, and not found: a miss in Pebble costs as much as a hit
	deleted             // worth nothing once it is saved
	stored              // has a value
	added               // has a value, and the copy may lack the key
)

func (k kind) present() bool { return k >= stored }

// marks say how far a written entry is on its way to the log and the copy. With them, a key that is put and deleted
// between two commits costs no record, and one that is between two checkpoints costs Pebble nothing.
type marks byte

const (
	dirty     marks = 1 << iota // it awaits Drain
	listed                      // it is in the store's list for Drain, perhaps needlessly
	logLacks                    // it is dirty, and the key was absent at the last Drain
	copyLacks                   // the key was absent at the last checkpoint
	replaced                    // a later entry of the same checkpoint has the key
)

func (e entry) marks() marks { return marks(e[0]) }

func (e entry) setMarks(m marks) { e[0] = byte(m) }

func (e entry) has(m marks) bool { return e.marks()&m != 0 }

// changesCopy reports whether a checkpoint has to save the entry.
func (e entry) changesCopy() bool {
	return !e.has(replaced) && (e.kind().present() || !e.has(copyLacks))
}

func (e entry) kind() kind { return kind(e[1] & 3) }

const awaitedBit = 4

func (e entry) awaited() bool { return e[1]&awaitedBit != 0 }

// fields is an entry taken apart. The value's capacity is its room.
type fields struct {
	table      int
	key, value []byte
	size       int
}

func (e entry) fields() fields {
	// Most often each varint is one byte.
	table, keySize, room, at := uint64(e[5]), uint64(e[6]), uint64(e[7]), entryHead+3
	if table|keySize|room >= 0x80 {
		at = entryHead
		for _, field := range []*uint64{&table, &keySize, &room} {
			value, n := binary.Uvarint(e[at:])
			*field, at = value, at+n
		}
	}
	from := at + int(keySize)
	size := from + int(room)
	valueSize := int(binary.LittleEndian.Uint32(e[1:]) >> 3)
	return fields{table: int(table), key: e[at:from:from], value: e[from : from+valueSize : size], size: aligned(size)}
}

// set replaces the value, which must fit the room.
func (e entry) set(room, value []byte, k kind) {
	binary.LittleEndian.PutUint32(e[1:], uint32(len(value))<<3|uint32(k))
	copy(room[:len(value)], value)
}

func aligned(size int) int { return (size + entryAlign - 1) &^ (entryAlign - 1) }

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func entrySize(table, keySize, room int) int {
	return entryHead + varintSize(table) + varintSize(keySize) + varintSize(room) + keySize + room
}

// entries yields the entries that are packed into data, each with its offset.
func entries(data []byte) iter.Seq2[int, entry] {
	return func(yield func(int, entry) bool) {
		for at := 0; at < len(data) && yield(at, data[at:]); {
			at += entry(data[at:]).fields().size
		}
	}
}

// view is the value without its room.
func (f fields) view() []byte { return slices.Clip(f.value) }
