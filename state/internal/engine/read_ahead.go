package engine

import (
	"cmp"
	"iter"
)

// aheadShare is the part of a store's share that the keys of one [Table.ReadAhead] may stand for. Each may also be
// written before the last is used, and the first must still be in the cache then.
const aheadShare = 4

// ReadAhead brings keys into the cache that are about to be read. It takes as many as the cache can keep until then.
// Sorted, they cost a fraction of what they would one by one, since neighbours share their blocks.
func (t *Table) ReadAhead(keys iter.Seq[[]byte]) error {
	s, db := t.store, t.store.copy.db
	limit := db.cache.share() / aheadShare
	room := limit / (s.cache.liveBytes/int64(max(1, s.cache.index.count)) + 2*slotSize)
	wanted := cmp.Or(db.idleKeys.Swap(nil), new(run))
	defer func() {
		wanted.data, wanted.items = wanted.data[:0], wanted.items[:0]
		db.idleKeys.Store(wanted)
	}()
	for key := range keys {
		hash := s.cache.hash(t.number, key)
		if _, _, known := t.inMemory(hash, key); !known && !t.lacksOnDisk(hash) {
			add(wanted, t.prefix, key, nil, false)
		}
		if room--; room <= 0 || int64(wanted.size()) > limit {
			break
		}
	}
	wanted.sort()
	until := s.cache.liveBytes + limit
	for fullKey := range wanted.latest(s.copy) {
		key := fullKey[len(t.pebblePrefix):]
		e, err := t.readDisk(s.cache.hash(t.number, key)|usedBit, key, fullKey)
		if err != nil {
			return err
		}
		if e[1] |= awaitedBit; s.cache.liveBytes > until {
			break
		}
	}
	return nil
}
