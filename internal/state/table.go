package state

import (
	"bytes"
	"sync/atomic"

	"github.com/google/btree"
)

// Table is one table of a store. Keys and values are copied in; values that come out are valid until the next write.
type Table struct {
	store    *Store
	name     string
	prefix   string // of its changelog keys
	entries  map[string]*entry
	last     *entry
	complete bool // every key of the table is in entries, so a miss needs no disk

	// index orders the entries that may differ from the copy. A table has one from its first scan on.
	index   *btree.BTreeG[*entry]
	scanned atomic.Bool

	// Hits and Misses count the reads that the cache did and did not answer.
	Hits, Misses uint64
}

// Table opens the table of the given name, which is not empty and has no zero byte. It is called once per name.
func (s *Store) Table(name string) (*Table, error) {
	first, err := s.copy.Range(name, nil, nil, 1)
	t := &Table{store: s, name: name, prefix: name + "\x00", entries: map[string]*entry{}, complete: len(first) == 0}
	s.tables = append(s.tables, t)
	return t, err
}

// Name is the table's name.
func (t *Table) Name() string { return t.name }

// Get returns a key's value, as the current call sees it.
func (t *Table) Get(key []byte) (value []byte, found bool, err error) {
	if e := t.find(key); e != nil {
		t.Hits++
		e.used = true
		value, found = t.store.current(e)
		return value, found, nil
	}
	if t.complete {
		t.Hits++
		return nil, false, nil
	}
	t.Misses++
	s := t.store
	s.keyBuf = s.copy.key(s.keyBuf[:0], t.prefix, key)
	if value, found, err = s.read(s.valueBuf[:0], s.keyBuf); err != nil {
		return nil, false, err
	}
	if found && cap(value) <= maxKeptBuffer {
		s.valueBuf = value
	}
	e := t.insert(key)
	s.set(e, value, found)
	return e.value, found, nil
}

// find remembers its result, since a write usually follows a read of the same key.
func (t *Table) find(key []byte) *entry {
	if t.last == nil || t.last.key != string(key) {
		t.last = t.entries[string(key)]
	}
	return t.last
}

func (s *Store) current(e *entry) (value []byte, present bool) {
	if e.staged == 0 {
		return e.value, e.present
	}
	w := s.staged[e.staged-1]
	return s.scratch[w.from:w.to:w.to], w.present
}

// Put stages a value.
func (t *Table) Put(key, value []byte) { t.stage(key, value, true) }

// Delete stages a key's removal.
func (t *Table) Delete(key []byte) { t.stage(key, nil, false) }

func (t *Table) stage(key, value []byte, present bool) {
	s := t.store
	e := t.find(key)
	if !present && (e == nil && t.complete || e != nil && e.staged == 0 && !e.present) {
		return
	}
	if e == nil {
		e = t.insert(key)
	}
	if e.staged == 0 {
		s.staged = append(s.staged, write{})
		e.staged = int32(len(s.staged))
	}
	from := len(s.scratch)
	s.scratch = append(s.scratch, value...)
	s.staged[e.staged-1] = write{e, from, len(s.scratch), present}
	if t.index != nil && !e.indexed {
		t.index.ReplaceOrInsert(e)
		e.indexed = true
	}
}

func (t *Table) insert(key []byte) *entry {
	e := newEntry(t, key)
	t.entries[e.key], t.last = e, e
	t.store.bytes += int64(e.size())
	return e
}

func (t *Table) remove(e *entry) {
	if e.indexed {
		t.index.Delete(e)
		e.indexed = false
	}
	delete(t.entries, e.key)
	t.last = nil
	t.store.bytes -= int64(e.size())
}

// unindex is for an entry that the copy now agrees with. A deleted one is forgotten: queues leave many behind.
func (t *Table) unindex(e *entry) {
	if e.present {
		t.index.Delete(e)
		e.indexed = false
	} else {
		t.remove(e)
	}
}

// Scan yields the table's entries in key order, from the key from and before the key to; a nil to is the table's end.
// The bytes are valid until the next write. The caller may write meanwhile: each step yields the next key as the
// table then stands.
func (t *Table) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	t.buildIndex()
	var (
		stored    []Pair // read ahead from the copy; no Pebble iterator stays open while the caller runs
		more      = !t.wholeInIndex()
		readAhead = 8
	)
	for from = bytes.Clone(from); ; from = append(from, 0) {
		if len(stored) == 0 && more {
			var err error
			if stored, err = t.store.copy.Range(t.name, from, to, readAhead); err != nil {
				return err
			}
			more, readAhead = len(stored) == readAhead, min(4*readAhead, 512)
		}
		var value []byte
		present := true
		switch e := t.nextIndexed(from, to); {
		case e != nil && (len(stored) == 0 || e.key <= string(stored[0].Key)):
			if len(stored) > 0 && e.key == string(stored[0].Key) {
				stored = stored[1:]
			}
			from = append(from[:0], e.key...)
			value, present = t.store.current(e)
		case len(stored) > 0:
			from, value, stored = append(from[:0], stored[0].Key...), stored[0].Value, stored[1:]
		default:
			return nil
		}
		if present && !yield(from, value) {
			return nil
		}
	}
}

// wholeInIndex reports whether the copy can hold nothing that the index lacks.
func (t *Table) wholeInIndex() bool { return t.complete && t.index.Len() == len(t.entries) }

func (t *Table) buildIndex() {
	if t.index != nil {
		return
	}
	t.index = btree.NewG(16, func(a, b *entry) bool { return a.key < b.key })
	t.scanned.Store(true)
	for _, e := range t.entries {
		t.index.ReplaceOrInsert(e)
		e.indexed = true
	}
}

func (t *Table) nextIndexed(from, to []byte) (next *entry) {
	t.index.AscendGreaterOrEqual(&entry{key: string(from)}, func(e *entry) bool {
		if to == nil || e.key < string(to) {
			next = e
		}
		return false
	})
	return next
}
