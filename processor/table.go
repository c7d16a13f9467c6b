package processor

import (
	"iter"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Table is durable state. Each task of its stage has a part of its own, and sees only that. Keys are ordered by
// their encoded bytes. A value is copied on the way in and out: to change it, Put it again.
type Table[K, V any] struct {
	in     stage
	spec   *graph.Table
	keys   codec.Codec[K]
	values codec.Codec[V]
	expiry *operator.Expiry
}

// NewTable declares a table in a stage. The name is what its state is stored under, and is unique in the job.
func NewTable[K, V any](in Stage, name string, keys codec.Codec[K], values codec.Codec[V]) *Table[K, V] {
	s := in.stage()
	spec := s.job.Table(s.spec, name, "", "table")
	spec.Route.Chosen = true
	values = recordTypes(s.job, &spec.Types, name, keys, values)
	spec.ByHand = byHand(keys, values, operator.PlainLayout{Table: spec}, "")
	return &Table[K, V]{in: s, spec: spec, keys: keys, values: values}
}

// Expose lets the workers answer queries for the table, and returns it. The stage then writes to its local
// database at every commit instead of every few seconds.
func (t *Table[K, V]) Expose() *Table[K, V] {
	t.spec.Exposed = true
	return t
}

// Get returns a key's value, including what this call has written, and whether there is one.
func (t *Table[K, V]) Get(tx *Tx, key K) (value V, found bool) {
	var raw []byte
	rawKey, found := encodeKey(tx, t.keys, key, t.spec.Name)
	if found {
		raw, found = tx.call.Get(t.spec, rawKey)
	}
	if found && t.expiry != nil {
		raw, found = t.expiry.Open(tx.call, raw)
	}
	if !found {
		return value, false
	}
	return decodeValue(tx, t.values, rawKey, raw, t.spec.Name)
}

// Put sets a key's value.
func (t *Table[K, V]) Put(tx *Tx, key K, value V) {
	rawKey, ok := encodeKey(tx, t.keys, key, t.spec.Name)
	if !ok {
		return
	}
	var head [task.TimeSize]byte
	expires := head[:0]
	if t.expiry != nil {
		expires = task.AppendTime(expires, t.expiry.Renew(tx.call, rawKey))
	}
	if rawValue, ok := encodeValue(tx, expires, t.values, value, t.spec.Name); ok {
		tx.call.Put(t.spec, rawKey, rawValue)
	}
}

// Delete removes a key.
func (t *Table[K, V]) Delete(tx *Tx, key K) {
	if raw, ok := encodeKey(tx, t.keys, key, t.spec.Name); ok {
		tx.call.Delete(t.spec, raw)
	}
}

// All yields the task's part of the table in key order. The loop may write to the table: each step yields the next
// key as the table then stands.
func (t *Table[K, V]) All(tx *Tx) iter.Seq2[K, V] { return t.scan(tx, nil, nil) }

func (t *Table[K, V]) scan(tx *Tx, from, to []byte) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		tx.call.Scan(t.spec, from, to, func(rawKey, rawValue []byte) bool {
			if t.expiry != nil {
				var live bool
				if rawValue, live = t.expiry.Open(tx.call, rawValue); !live {
					return true
				}
			}
			key, keyOK := decodeStored(tx, t.keys, rawKey, t.spec.Name)
			value, valueOK := decodeValue(tx, t.values, rawKey, rawValue, t.spec.Name)
			return keyOK && valueOK && yield(key, value)
		})
	}
}
