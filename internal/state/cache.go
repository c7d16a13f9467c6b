package state

import (
	"sync/atomic"
	"unsafe"
)

const (
	// entryOverhead is what an entry takes beside the bytes that lie outside it: itself, its map slot and its place in lists.
	entryOverhead = 160
	// inlineBytes fills an entry up to a size that the allocator serves without waste.
	inlineBytes = 50
	// reportStep is by how much a store may grow before it tells the others.
	reportStep = 8 << 10
	// maxSample is how many entries one eviction looks at.
	maxSample = 2048
)

// cacheBudget is the memory that all stores share. A store may outgrow its equal share while the others leave room.
type cacheBudget struct {
	limit  int64
	used   atomic.Int64
	stores atomic.Int64
}

func (b *cacheBudget) share() int64 { return b.limit / max(1, b.stores.Load()) }

// entry is what a store knows of one key. Absent keys are cached too, since a miss in Pebble costs as much as a hit.
type entry struct {
	key   string
	value []byte // the finished value; only Accept changes it once it is known
	table *Table

	checkpoint uint32 // the last that held it; Checkpoint sets it

	staged  int32 // one more than the index of the current call's write, or zero
	known   bool  // false while the entry exists only for a staged write
	present bool
	used    bool // since eviction last passed it
	indexed bool

	// Drain and Checkpoint use these too.
	dirty   bool
	unsaved bool

	// inline holds a short key and, after it, a short value. A lookup then misses the processor's cache once
	// and not three times, and the collector sees one object.
	inline [inlineBytes]byte
}

func newEntry(t *Table, key []byte) *entry {
	e := &entry{table: t}
	if len(key) > inlineBytes {
		e.key = string(key)
		return e
	}
	n := copy(e.inline[:], key)
	e.key, e.value = unsafe.String(&e.inline[0], n), e.inline[n:n] // Those n bytes never change again.
	return e
}

func (e *entry) size() int {
	size := entryOverhead
	if len(e.key) > inlineBytes {
		size += len(e.key)
	}
	if cap(e.value) != inlineBytes-len(e.key) {
		size += cap(e.value)
	}
	return size
}

func (s *Store) pinned(e *entry) bool { return e.unsaved || e.checkpoint > s.saved.Load() }

// Trim evicts entries while the store holds more than it may. It must be called between calls.
func (s *Store) Trim() {
	if s.saved.Load() == s.taken {
		for _, e := range s.saving {
			if e.indexed && !e.unsaved {
				e.table.unindex(e)
			}
		}
		s.saving = nil
	}
	budget := &s.copy.db.cache
	used := budget.used.Add(s.bytes - s.reported)
	s.reported = s.bytes
	if excess := min(used-budget.limit, s.bytes-budget.share()); excess > 0 {
		s.evict(s.bytes - excess)
		budget.used.Add(s.bytes - s.reported)
		s.reported = s.bytes
	}
}

// evict samples each table from the random place at which a map's iteration starts, and spares once what was used
// since the last pass. The sample is bounded, since everything may be pinned.
func (s *Store) evict(target int64) {
	total := 0
	for _, t := range s.tables {
		total += len(t.entries)
	}
	sample := min(8*(s.bytes-target)/entryOverhead+8, maxSample)
	for _, t := range s.tables {
		left := sample*int64(len(t.entries))/int64(total+1) + 1
		goal := s.bytes - (s.bytes-target)*int64(len(t.entries))/int64(max(total, 1))
		total -= len(t.entries)
		for _, e := range t.entries {
			if left--; left < 0 || s.bytes <= goal {
				break
			}
			switch {
			case s.pinned(e):
			case e.used:
				e.used = false
			default:
				t.complete = t.complete && !e.present
				t.remove(e)
			}
		}
	}
}
