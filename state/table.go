package state

import (
	"iter"

	"github.com/lockstep-streams/lockstep/state/internal/engine"
)

// Table is a sorted map of a [Store]. Reads see the writes of the current call. Keys and values are copied in. Those
// that come out must not be changed, and are valid until the next write or the end of the call.
type Table struct{ engine *engine.Table }

// Get returns a key's value.
func (t *Table) Get(key []byte) (value []byte, found bool, err error) { return t.engine.Get(key) }

// ReadAhead is a hint that these keys will soon be read, in this order. It takes as many as the cache has room for, and
// reads those from disk together, which is several times as fast as one by one. Call it between calls.
func (t *Table) ReadAhead(keys iter.Seq[[]byte]) error { return t.engine.ReadAhead(keys) }

// Put sets a key's value. A nil value is an empty one.
func (t *Table) Put(key, value []byte) { t.engine.Put(key, value) }

// Delete removes a key.
func (t *Table) Delete(key []byte) { t.engine.Delete(key) }

// Scan yields the entries in key order, from the key from and before the key to, until yield returns false. A nil to is
// the table's end. The bytes are valid during that step only. Yield may write: each step gives the next key as the
// table then stands.
//
// A scan remembers the runs of deleted keys that it has passed, so a table makes a good queue.
func (t *Table) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	return t.engine.Scan(from, to, yield)
}
