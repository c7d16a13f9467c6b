package graph

import (
	"encoding/binary"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/schemaid"
)

// CounterShape is the shape of a table whose one entry is the next number that its task hands out.
const CounterShape = "counter"

// timeSize is the length of the time with which a queue's keys begin.
const timeSize = 8

// TaskSize is the length of a task's number in a key, which is big-endian.
const TaskSize = 4

// Route says how to find the record key that an entry of a table belongs with, so that a rescale can move the entry.
type Route struct {
	// The user's key follows Skip bytes of the entry's key. It is the rest, unless it is Counted: its length then
	// comes first, as an unsigned varint.
	Skip    int
	Counted bool
	// ByTask means that the skipped bytes end with the number of the task that made the entry, in [TaskSize] bytes.
	// No record needs such an entry, so it may go to any task, as long as no two with one key meet there.
	ByTask bool

	// The other fields are those of a step's main table, and hold for its parts too: see [Table.Main].

	// Chosen means that the user's code chooses the keys, so they need not be those of the records.
	Chosen bool
	// RoutedBy, if the user has set it, returns the record key for a key of the user's. Nil means its task.
	RoutedBy func(key []byte) (recordKey []byte, err error)
	// Unknown means that nothing can tell the record key. Every task that may come to need the entry gets a copy.
	Unknown bool
}

// KeyAfter says that so many bytes come before the user's key, beside the time of a queue. It returns the table.
func (t *Table) KeyAfter(bytes int) *Table {
	t.Route.Skip += bytes
	return t
}

// KeyCounted says that the user's key has its length before it, and more after it. It returns the table.
func (t *Table) KeyCounted() *Table {
	t.Route.Counted = true
	return t
}

// UserKey returns the part of an entry's key that is the user's. It fails if the key is not laid out as declared.
func (t *Table) UserKey(entry []byte) (key []byte, ok bool) {
	if len(entry) < t.Route.Skip {
		return nil, false
	}
	key = entry[t.Route.Skip:]
	if !t.Route.Counted {
		return key, true
	}
	length, size := binary.Uvarint(key)
	if size <= 0 || length > uint64(len(key)-size) {
		return nil, false
	}
	return key[size : size+int(length)], true
}

// RecordKey returns the key, as its producer hashes it, of the records that use a key of the user's. It is nil for one
// that belongs to its task. Unless the table has a RoutedBy, that is only right if it is keyed as its stage's records are.
func (t *Table) RecordKey(userKey []byte) ([]byte, error) {
	if routedBy := t.Main().Route.RoutedBy; routedBy != nil {
		return routedBy(userKey)
	}
	_, key := t.Stage.KeyIDs().Split(nil, userKey)
	return key, nil
}

// KeyIDs takes off a stored key what is not hashed: a schema's id that travels in a header.
func (s *Stage) KeyIDs() (ids schemaid.Mover) {
	for _, in := range s.Inputs {
		if in.Keys.Speller != nil && in.Keys.Speller.IDs().WritesHeader() {
			ids = in.Keys.Speller.IDs()
		} else if in.Keys.IDs.WritesHeader() {
			ids = in.Keys.IDs
		}
	}
	return ids
}

// Main returns the main table of the step that this one is part of, or this one if its stage has none.
func (t *Table) Main() *Table {
	name := StoredName(t.Name)
	if i := slices.IndexFunc(t.Stage.Tables, func(other *Table) bool { return other.Name == name }); i >= 0 {
		return t.Stage.Tables[i]
	}
	return t
}
