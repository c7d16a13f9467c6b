package engine

import (
	"bytes"
	"sync"
	"sync/atomic"
)

const (
	// maxKeptBuffer is the largest buffer that a store keeps for its next call.
	maxKeptBuffer = 64 << 10
	// writeOverhead is what a staged write takes beside its key and value.
	writeOverhead = 96
)

// Store is a running task's view of its copy.
//
// A write passes through four stages. It is staged by the current call; finished, by Accept; logged, by Drain;
// and saved, by a checkpoint. Until it is saved its entry is pinned in memory, since the copy lacks it.
//
// Another goroutine may call Drain, Crowded, Checkpoint and Close in the middle of a call. The caller must keep those
// from overlapping with Accept and Trim, and with each other. All else is for the task's goroutine.
type Store struct {
	copy   *Copy
	tables []*Table
	cache  cache

	staged      []write
	stagedIndex index  // its references are one more than a place in staged
	scratch     []byte // the staged keys and values

	reader           reader
	keyBuf, valueBuf []byte // for reading the copy

	idleCursor     *cursor // the buffers of the last scan, for the next
	orderChanges   int     // how often saved keys were left to the copy, which outdates a cursor
	listedAtAccept int64   // the cache's listedBytes, as of the last call
	scanSteps      int     // the keys that scans have looked at, Pebble's tombstones included

	// Hits counts the reads that the cache answered, and Misses the others.
	Hits, Misses uint64

	dirty        *[]entry // written since the last Drain; nil if there are none
	unsavedBytes int64    // of the entries that are in no checkpoint yet

	// Counts of checkpoints.
	taken    uint32
	saved    atomic.Uint32
	unpinned uint32 // saved, as of the last Trim

	reported int64 // to the cache's budget
}

// write is a key's value within the current call.
type write struct {
	table      *Table
	hash       uint32
	key, value span
	present    bool
}

// span is a part of the store's scratch.
type span struct{ from, to, end int } // end is that of its room

func (s *Store) stash(b []byte) span {
	s.scratch = append(s.scratch, b...)
	return span{len(s.scratch) - len(b), len(s.scratch), len(s.scratch)}
}

// restash replaces a span's bytes. It leaves room to grow, so that a call which keeps rewriting one key takes space
// in proportion to the value and not to the number of writes.
func (s *Store) restash(old span, b []byte) span {
	if len(b) > old.end-old.from {
		old = s.stash(b)
		s.scratch = append(s.scratch, make([]byte, len(b)/2)...)
		old.end = len(s.scratch)
	}
	copy(s.scratch[old.from:old.end], b)
	return span{old.from, old.from + len(b), old.end}
}

func (s *Store) stashed(at span) []byte { return s.scratch[at.from:at.to:at.to] }

// NewStore starts a view of the copy. It must be closed, to give its share of the cache back.
func (c *Copy) NewStore() *Store {
	c.db.cache.stores.Add(1)
	// Smaller buffers would share cache lines with those of other stores.
	return &Store{copy: c, cache: newCache(c.db.cache.limit), scratch: make([]byte, 0, 256), staged: make([]write, 0, 8)}
}

// Close drops everything that is not saved.
func (s *Store) Close() {
	s.reader.end(s.copy.db, true)
	s.copy.db.cache.stores.Add(-1)
	s.copy.db.cache.used.Add(-s.reported)
}

// StagedBytes is the size of the current call's writes.
func (s *Store) StagedBytes() int { return len(s.scratch) + len(s.staged)*writeOverhead }

// findStaged returns the current call's write to a key, or nil.
func (s *Store) findStaged(hash uint32, t *Table, key []byte) (w *write) {
	slot := s.stagedIndex.find(hash, func(ref uint32) bool {
		w = &s.staged[ref-1]
		return w.table == t && bytes.Equal(s.stashed(w.key), key)
	})
	if slot < 0 {
		return nil
	}
	return w
}

// Accept finishes the current call's writes. It returns how many more records, and bytes of keys and values, the
// next Drain will yield. That is fewer if the call has deleted what was yet to be logged.
func (s *Store) Accept() (records, bytes int) {
	for i := range s.staged {
		w := &s.staged[i]
		key, value := s.stashed(w.key), s.stashed(w.value)
		size := len(w.table.name) + len(key) + RecordOverhead
		oldValueSize, wasDirty, isDirty := s.finish(w, key, value)
		if wasDirty {
			records, bytes = records-1, bytes-size-oldValueSize
		}
		if isDirty {
			records, bytes = records+1, bytes+size+len(value)
		}
	}
	s.clearStaged()
	// Only a checkpoint lets go of listed keys, so they count toward the next.
	s.unsavedBytes += max(0, s.cache.listedBytes-s.listedAtAccept)
	s.listedAtAccept = s.cache.listedBytes
	if s.cache.bytes() != s.reported || s.saved.Load() != s.unpinned {
		s.Trim()
	}
	return records, bytes
}

// finish puts one write into the cache. It returns the length of the value that it replaced, and whether the key was
// and is to be logged.
func (s *Store) finish(w *write, key, value []byte) (oldValueSize int, wasDirty, isDirty bool) {
	c := &s.cache
	old, f, slot := c.find(w.hash, w.table.number, key)
	k, room := deleted, len(value)
	if w.present {
		k = added
	}
	var m marks
	if old == nil && w.table.lacksOnDisk(w.hash) {
		m = logLacks | copyLacks
	}
	if old != nil {
		c.count(old.kind(), f, -1)
		in, offset := c.locate(c.index.slots[slot].ref)
		unfrozen := offset >= in.frozen
		m, wasDirty = marksAfter(old, unfrozen), old.has(dirty)
		// A key that a checkpoint has frozen is in the copy by the time that the frozen entry is unpinned.
		reachesCopy := old.kind() == stored || old.kind() == added && !unfrozen
		if w.present && reachesCopy {
			k = stored
		}
		switch {
		case unfrozen && len(value) <= cap(f.value):
			old.set(f.value, value, k)
			c.count(k, f, 1)
			return len(f.value), wasDirty, s.markWritten(old, m)
		case unfrozen:
			old.setMarks(replaced)
			room += room / 4 // A value that keeps growing would otherwise leave garbage without bound.
		}
	}
	e, ref := c.appendWritten(w.table.number, key, value, room, k, s.taken+1)
	if old != nil {
		c.index.slots[slot].ref = ref
	} else {
		c.index.insert(w.hash, ref)
	}
	c.count(k, e.fields(), 1)
	s.unsavedBytes += int64(len(e))
	return len(f.value), wasDirty, s.markWritten(e, m)
}

// marksAfter says who lacks a key, for the write that follows the given entry.
func marksAfter(old entry, unfrozen bool) (m marks) {
	absent := !old.kind().present()
	if old.has(logLacks) || absent && !old.has(dirty) {
		m |= logLacks
	}
	if unfrozen && old.has(copyLacks) || absent && !unfrozen {
		m |= copyLacks
	}
	return m
}

// idleLists are shared, since tasks with a backlog take turns at needing a long one.
var idleLists = sync.Pool{New: func() any { return new([]entry) }}

// markWritten gives an entry its marks, and reports whether it is to be logged.
func (s *Store) markWritten(e entry, m marks) bool {
	if m&logLacks != 0 && !e.kind().present() {
		e.setMarks(m&copyLacks | e.marks()&listed)
		return false
	}
	if s.dirty == nil {
		s.dirty = idleLists.Get().(*[]entry)
	}
	if !e.has(listed) {
		*s.dirty = append(*s.dirty, e)
	}
	e.setMarks(m | dirty | listed)
	return true
}

// Undo drops the current call's writes.
func (s *Store) Undo() {
	for _, w := range s.staged {
		// The key may be back, and a scan may have put it into a gap meanwhile.
		if !w.present && w.table.order != nil {
			w.table.order.list(s.stashed(w.key))
		}
	}
	s.clearStaged()
}

func (s *Store) clearStaged() {
	if len(s.staged) == 0 {
		return
	}
	s.stagedIndex.reset()
	s.staged, s.scratch = s.staged[:0], s.scratch[:0]
	if cap(s.scratch) > maxKeptBuffer {
		s.staged, s.scratch = nil, nil
	}
}

// Drain yields one changelog record for each key written since the last Drain: the key's last finished value, or
// null. It leaves out a key that was absent then and is so now. The bytes are valid during the call only.
func (s *Store) Drain(yield func(key, value []byte)) {
	if s.dirty == nil {
		return
	}
	var key, value []byte
	for _, e := range *s.dirty {
		isDirty := e.has(dirty)
		e.setMarks(e.marks() &^ (dirty | listed | logLacks))
		if !isDirty {
			continue
		}
		f := e.fields()
		key = append(append(key[:0], s.tables[f.table].prefix...), f.key...)
		if e.kind().present() {
			value = append(append(value[:0], Version), f.value...)
			yield(key, value)
		} else {
			yield(key, nil)
		}
	}
	clear(*s.dirty)
	*s.dirty = (*s.dirty)[:0]
	idleLists.Put(s.dirty)
	s.dirty = nil
}
