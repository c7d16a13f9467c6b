package state

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// reader answers a store's cache misses through one iterator, since opening one, and the sstables below it, costs
// more than the seek. An iterator sees the copy as it was when it was opened, so each saved checkpoint ends it.
type reader struct {
	mu     sync.Mutex // The store may be closed in the middle of a call.
	it     *pebble.Iterator
	saved  uint32 // the checkpoints that it sees
	closed bool
}

// read appends the value of a key in Pebble to dst.
func (s *Store) read(dst, fullKey []byte) (value []byte, found bool, err error) {
	r := &s.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return s.copy.get(dst, fullKey)
	}
	if saved := s.saved.Load(); saved != r.saved {
		r.release(s.copy.db)
		r.saved = saved
	}
	err = s.copy.db.read(func(p *pebble.DB) (err error) {
		if r.it == nil {
			if r.it, err = s.copy.db.pointIter(p); err != nil {
				return err
			}
		}
		value, found = seek(r.it, dst, fullKey)
		return r.it.Error()
	})
	return value, found && err == nil, err
}

// Rest lets go of the memtables and sstables that reads have pinned. Call it when the task has nothing to do.
func (s *Store) Rest() { s.reader.end(s.copy.db, false) }

// restIfFree does not wait for a read in progress, whose successor renews the iterator anyway.
func (r *reader) restIfFree(db *DB) {
	if r.mu.TryLock() {
		defer r.mu.Unlock()
		r.release(db)
	}
}

func (r *reader) end(db *DB, forGood bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release(db)
	r.closed = r.closed || forGood
}

func (r *reader) release(db *DB) {
	if it := r.it; it != nil {
		r.it = nil
		_ = db.read(func(*pebble.DB) error { return it.Close() }) // An error has failed the database.
	}
}

// pointIter is for [seek]. Unlike Get, it consults the bloom filters of the last level too, which makes a miss cheap,
// but only while they stay in the block cache: reading one costs more than the lookup that it saves.
func (db *DB) pointIter(p *pebble.DB) (*pebble.Iterator, error) {
	return p.NewIter(&pebble.IterOptions{UseL6Filters: db.filtersFit.Load()})
}

// weighFilters goes by the size of the tables, of which filters are at most about a tenth.
func (db *DB) weighFilters() {
	_ = db.read(func(p *pebble.DB) error { // It fails only once the database is closed.
		db.filtersFit.Store(p.Metrics().Total().TablesSize/10 < db.options.CacheSize/2)
		return nil
	})
}

func seek(it *pebble.Iterator, dst, fullKey []byte) (value []byte, found bool) {
	if !it.SeekPrefixGE(fullKey) {
		return nil, false
	}
	return append(dst, it.Value()...), true
}
