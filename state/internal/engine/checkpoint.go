package engine

import (
	"cmp"
	"fmt"
	"time"
)

// Checkpoint is every write since the last checkpoint, as of one commit.
type Checkpoint struct {
	store  *Store
	tables []*Table // the store's, which may gain more meanwhile
	number uint32
	frozen [][]byte // packed entries, oldest first
	commit []byte
}

// Crowded reports whether unsaved entries take so much of the cache that a checkpoint is due.
// Saving takes some three times their size for a moment, so a store with a large share is crowded sooner.
func (s *Store) Crowded() bool {
	budget := &s.copy.db.cache
	return s.unsavedBytes > min(budget.share()/4, budget.limit/32)
}

// Checkpoint freezes the unsaved writes. It must directly follow Drain, so that they are exactly what has been logged.
// The argument is the value of the commit record that ends them, and must not change afterwards.
func (s *Store) Checkpoint(commit []byte) *Checkpoint {
	s.reader.releaseIfFree(s.copy.db) // A busy task that has stopped missing would otherwise keep its iterator for ever.
	s.taken++
	c := &Checkpoint{store: s, tables: s.tables, number: s.taken, commit: commit}
	for _, in := range s.cache.written {
		if in.frozen < len(in.data) {
			c.frozen = append(c.frozen, in.data[in.frozen:])
			in.frozen = len(in.data)
		}
	}
	s.unsavedBytes = 0
	return c
}

// Save writes the checkpoint to the copy. Call it only once its commit is known to have succeeded, with the offset of
// that commit's record.
func (c *Checkpoint) Save(offset int64, caughtUp time.Time) error {
	// A copy that skipped a checkpoint would claim a position whose writes it lacks.
	if saved := c.store.saved.Load(); c.number != saved+1 {
		return fmt.Errorf("checkpoint %d cannot follow checkpoint %d: commit each once and in order, or close the store and restore", c.number, saved)
	}
	db := c.store.copy.db
	r := cmp.Or(db.idleRun.Swap(nil), new(run))
	for _, data := range c.frozen {
		for _, e := range entries(data) {
			if e.changesCopy() {
				f := e.fields()
				add(r, c.tables[f.table].prefix, f.key, f.value, e.kind().present())
			}
		}
	}
	add(r, CommitKey, "", c.commit[1:], true)
	last := FingerprintOf(offset, []byte(CommitKey), c.commit)
	if err := r.save(c.store.copy, Position{Next: offset + 1, Last: &last, CaughtUp: caughtUp}); err != nil {
		return err
	}
	if int64(cap(r.data)) <= db.cache.limit/16 {
		db.idleRun.Store(r)
	}
	c.store.saved.Store(c.number)
	return nil
}
