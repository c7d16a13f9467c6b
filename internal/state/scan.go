package state

import (
	"bytes"

	"github.com/google/btree"
)

// Scan yields the table's entries in key order, from the key from and before the key to; a nil to is the table's end.
// The bytes are valid until the next step or write. The caller may write meanwhile: each step yields the next key as the
// table then stands.
//
// Keys come from the copy and from those added since. Values come from memory wherever it knows the key, which it
// does for all that differ from the copy, since nothing is evicted during a call.
func (t *Table) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	t.listAdded()
	var (
		ahead     []Pair // read from the copy; no Pebble iterator stays open while the caller runs
		more      = true
		readAhead = 8
	)
	for from = bytes.Clone(from); ; from = append(from, 0) {
		if len(ahead) == 0 && more {
			var err error
			if ahead, err = t.store.copy.Range(t.name, from, to, readAhead); err != nil {
				return err
			}
			more, readAhead = len(ahead) == readAhead, min(4*readAhead, 512)
		}
		var value []byte
		var present bool
		switch key, found := t.nextAdded(from, to); {
		case found && (len(ahead) == 0 || key < string(ahead[0].Key)):
			from = append(from[:0], key...)
		case len(ahead) > 0:
			from, value, present, ahead = append(from[:0], ahead[0].Key...), ahead[0].Value, true, ahead[1:]
		default:
			return nil
		}
		if newer, still, known := t.inMemory(t.store.cache.hash(t.number, from), from); known {
			value, present = newer, still
		}
		if present && !yield(from, value) {
			return nil
		}
	}
}

func (t *Table) listAdded() {
	if t.added != nil {
		return
	}
	s := t.store
	t.added = btree.NewOrderedG[string](16)
	for _, in := range s.cache.written {
		for _, e := range entries(in.data) {
			if f := e.fields(); f.table == t.number && e.kind() == added {
				t.added.ReplaceOrInsert(string(f.key))
			}
		}
	}
	for _, w := range s.staged {
		if w.table == t {
			t.added.ReplaceOrInsert(string(s.stashed(w.key)))
		}
	}
}

func (t *Table) nextAdded(from, to []byte) (next string, found bool) {
	t.added.AscendGreaterOrEqual(string(from), func(key string) bool {
		next, found = key, to == nil || key < string(to)
		return false
	})
	return next, found
}
