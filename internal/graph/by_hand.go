package graph

import (
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
)

// ByHand says how a person reads a table's entries. They can be changed too if the layout is an [Editor].
type ByHand struct {
	Keys, Values jsonform.Form
	Layout       Layout
	// Instead says why the entries cannot be changed, and what to do instead.
	Instead string
}

// Entry is what a table stores for one of the user's keys, without the bookkeeping.
type Entry struct {
	Key, Value []byte
	Expires    time.Time // under a TTL
	Start, End time.Time // of a window
	ID         string    // of an effect's request
}

// Moment is when a task's entries are looked at.
type Moment struct {
	Last changelog.Commit
	Now  time.Time
}

// Layout is how a table's step stores its entries.
type Layout interface {
	// Open takes a stored key and value apart. An entry is not live if the task would not see it.
	Open(key, stored []byte, at Moment) (e Entry, live bool, err error)
}

// Editor is a Layout whose entries are stored under their own keys, and on which no other state depends.
type Editor interface {
	Layout
	// Put returns what the step itself would write to set an entry. Old is what is stored now, or nil.
	// The first write is that of the entry.
	Put(e Entry, old []byte, at Moment) ([]Write, error)
	// Delete is the same for deleting an entry that is stored.
	Delete(key, old []byte) []Write
}

// Write sets one stored key. A nil value deletes it.
type Write struct {
	Table      *Table
	Key, Value []byte
}

// Records says how a person reads an input's records.
type Records struct {
	Keys, Values     jsonform.Form
	KeyIDs, ValueIDs schemaid.Mover
}
