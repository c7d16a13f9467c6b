package state

import (
	"sync/atomic"
	"time"
)

// maxKeptBuffer is the largest buffer that a store keeps for its next call.
const maxKeptBuffer = 64 << 10

// Store is a running task's view of its copy.
//
// A write passes through four stages. It is staged by the current call; finished, by Accept; logged, by Drain;
// and saved, by a checkpoint. Until it is saved its entry is pinned in memory, since the copy lacks it.
//
// The task's goroutine calls everything except Drain and Checkpoint, which another goroutine may call in the middle
// of a call. The caller must keep those two from overlapping with Accept, Trim and Close, and with each other.
type Store struct {
	copy   *Copy
	tables []*Table

	staged  []write
	scratch []byte // the staged values

	reader           reader
	keyBuf, valueBuf []byte // for reading the copy

	dirty        []*entry // finished, and not yet logged
	unsaved      []*entry // finished, and in no checkpoint yet
	unsavedBytes int
	taken        uint32        // checkpoints taken
	saved        atomic.Uint32 // checkpoints saved
	saving       []*entry      // of scanned tables, in checkpoints up to taken; they leave the index once those are saved

	bytes, reported int64
}

// write is a key's value within the current call.
type write struct {
	entry    *entry
	from, to int // in scratch
	present  bool
}

// NewStore starts a view of the copy. It must be closed, to give its share of the cache back.
func (c *Copy) NewStore() *Store {
	c.db.cache.stores.Add(1)
	return &Store{copy: c}
}

// Close drops everything that is not saved.
func (s *Store) Close() {
	s.reader.end(s.copy.db, true)
	s.copy.db.cache.stores.Add(-1)
	s.copy.db.cache.used.Add(-s.reported)
}

// StagedBytes is the size of the current call's writes.
func (s *Store) StagedBytes() int { return len(s.scratch) + len(s.staged)*entryOverhead }

// Accept finishes the current call's writes. It returns how many more records, and bytes of keys and values, the
// next Drain will yield.
func (s *Store) Accept() (records, bytes int) {
	for _, w := range s.staged {
		e, value := w.entry, s.scratch[w.from:w.to]
		e.staged = 0
		if e.dirty {
			bytes += len(value) - len(e.value)
		} else {
			e.dirty, s.dirty = true, append(s.dirty, e)
			records, bytes = records+1, bytes+len(e.table.prefix)+len(e.key)+len(value)+1
		}
		if e.unsaved {
			s.unsavedBytes -= e.size()
		} else {
			e.unsaved, s.unsaved = true, append(s.unsaved, e)
		}
		s.set(e, value, w.present)
		s.unsavedBytes += e.size()
	}
	s.endCall()
	if s.bytes-s.reported > reportStep || len(s.saving) > 0 && s.saved.Load() == s.taken {
		s.Trim()
	}
	return records, bytes
}

// Undo drops the current call's writes.
func (s *Store) Undo() {
	for _, w := range s.staged {
		if w.entry.staged = 0; !w.entry.known {
			w.entry.table.remove(w.entry)
		}
	}
	s.endCall()
}

func (s *Store) endCall() {
	clear(s.staged)
	s.staged, s.scratch = s.staged[:0], s.scratch[:0]
	if cap(s.scratch) > maxKeptBuffer {
		s.staged, s.scratch = nil, nil
	}
}

func (s *Store) set(e *entry, value []byte, present bool) {
	s.bytes -= int64(e.size())
	if cap(e.value) > 2*len(value)+inlineBytes {
		e.value = nil
	}
	e.value, e.present, e.known = append(e.value[:0], value...), present, true
	s.bytes += int64(e.size())
}

// Drain yields one changelog record for each key written since the last Drain: the key's last finished value, or
// null. The bytes are valid during the call only.
func (s *Store) Drain(yield func(key, value []byte)) {
	var key, value []byte
	for _, e := range s.dirty {
		e.dirty = false
		key = append(append(key[:0], e.table.prefix...), e.key...)
		if e.present {
			value = append(append(value[:0], Version), e.value...)
			yield(key, value)
		} else {
			yield(key, nil)
		}
	}
	clear(s.dirty)
	s.dirty = s.dirty[:0]
}

// Crowded reports whether unsaved entries take so much of the cache that a checkpoint is due.
func (s *Store) Crowded() bool { return int64(s.unsavedBytes) > s.copy.db.cache.share()*2/3 }

// Checkpoint is every write since the last checkpoint, as of one commit.
type Checkpoint struct {
	store  *Store
	number uint32
	run    run
}

// Checkpoint collects the unsaved writes. It must directly follow Drain, so that they are exactly what has been logged.
// The argument is the value of the commit record that ends them.
func (s *Store) Checkpoint(commit []byte) *Checkpoint {
	s.Rest() // A busy task that has stopped missing would otherwise keep its iterator for ever.
	s.taken++
	c := &Checkpoint{store: s, number: s.taken}
	c.run.items = make([]runItem, 0, len(s.unsaved)+3)
	c.run.data = make([]byte, 0, max(0, s.unsavedBytes-len(s.unsaved)*(entryOverhead-inlineBytes))+1024)
	for _, e := range s.unsaved {
		e.unsaved, e.checkpoint = false, c.number
		add(&c.run, e.table.prefix, e.key, e.value, e.present)
		if e.table.scanned.Load() {
			s.saving = append(s.saving, e)
		}
	}
	add(&c.run, CommitKey, "", commit[1:], true)
	clear(s.unsaved)
	s.unsaved, s.unsavedBytes = s.unsaved[:0], 0
	return c
}

// Save writes the checkpoint to the copy. Call it only once its commit is known to have succeeded, with the mark of
// that commit's record, and only after every earlier checkpoint of the store was saved.
func (c *Checkpoint) Save(commit Mark, now time.Time) error {
	if err := c.run.save(c.store.copy, Position{Next: commit.Offset + 1, Last: &commit, CaughtUp: now}); err != nil {
		return err
	}
	c.store.saved.Store(c.number)
	return nil
}
