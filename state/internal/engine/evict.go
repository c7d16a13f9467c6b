package engine

import "sync/atomic"

const (
	// sweepsPerTrim bounds the pause that a call can suffer beyond making room for what it added.
	sweepsPerTrim = 12
	// fullPercent is how much of its allowance a store fills with live entries before it gives any up. The rest is
	// garbage: the less there is, the more entries are copied to reclaim it.
	fullPercent = 85
)

// cacheBudget is the memory that all stores share. A store may outgrow its equal share while the others leave room.
type cacheBudget struct {
	limit  int64
	used   atomic.Int64
	stores atomic.Int64
}

func (b *cacheBudget) share() int64 { return min(b.limit/max(1, b.stores.Load()), maxShare) }

// Trim reclaims garbage, and evicts entries while the store holds more than it may. It must be called between calls.
// It reports whether the store still holds more than its share, which the others may come to need.
func (s *Store) Trim() (borrowing bool) {
	c, budget := &s.cache, &s.copy.db.cache
	s.unpinSaved()
	// The share may have shrunk since the last checkpoint.
	if len(c.written) == 0 && s.listsTooMany() {
		s.trimOrders()
	}
	s.thinGaps()
	grown := max(0, c.bytes()-s.reported)
	others := s.report() - s.reported
	allowed := min(max(budget.share(), budget.limit-others), maxShare)
	// Two passes over a segment free it, however much of it was in use.
	toFree := max(grown, c.bytes()-allowed-allowed/8)
	for range sweepsPerTrim + 2*toFree/int64(c.segmentSize) {
		tight := c.bytes() > allowed
		// Unsaved deletes are no garbage yet. Counting them would copy all live entries round and round.
		mostlyGarbage := c.segmentBytes-c.pinnedBytes > 2*c.liveBytes+int64(4*c.segmentSize)
		if !tight && !mostlyGarbage {
			break
		}
		if len(c.evictable) == 0 && tight {
			c.closeRead()
		}
		if len(c.evictable) == 0 {
			break
		}
		wanted := c.liveBytes - c.seldomBytes + c.indexBytes()
		full := wanted > allowed*fullPercent/100 || c.overflows(allowed)
		s.sweep(allowed, tight, full)
	}
	s.report()
	return s.reported > budget.share()
}

func (c *cache) overflows(allowed int64) bool { return c.bytes() > allowed+allowed/16 }

// report tells the other stores what this one holds, and returns what all hold.
func (s *Store) report() int64 {
	held := s.cache.bytes()
	total := s.copy.db.cache.used.Add(held - s.reported)
	s.reported = held
	return total
}

// unpinSaved makes evictable what checkpoints have saved.
func (s *Store) unpinSaved() {
	saved, c := s.saved.Load(), &s.cache
	if saved == s.unpinned {
		return
	}
	s.unpinned = saved
	for len(c.written) > 0 && c.written[0].pin <= saved {
		c.pinnedBytes -= int64(cap(c.written[0].data))
		c.evictable = append(c.evictable, shift(&c.written))
	}
	for _, t := range s.tables {
		t.neverSaved = t.neverSaved && !t.written
	}
	s.trimOrders()
}

// sweep frees the oldest segment, and moves its live entries to the newest. If the store is tight, those of tables
// that are seldom read go. If it is full, only those that have been read again survive.
func (s *Store) sweep(allowed int64, tight, full bool) {
	c := &s.cache
	oldest, overflowing := shift(&c.evictable), c.overflows(allowed)
	for offset, e := range entries(oldest.data) {
		f, k, ref := e.fields(), e.kind(), oldest.ref(offset)
		hash := c.hash(f.table, f.key)
		i := c.index.find(hash, func(other uint32) bool { return other == ref })
		if i < 0 {
			continue
		}
		c.count(k, f, -1)
		if k == deleted || tight && c.seldom[f.table] || full && !c.index.isUsed(i) {
			c.index.remove(i)
			if k.present() {
				s.tables[f.table].noteEvicted(hash, allowed)
			}
			continue
		}
		// Sweeps come round quickly while keys stream through, so a use is forgotten only once most entries have had one.
		if overflowing || full && c.index.used > c.index.count/2 {
			c.index.setUsed(i, false)
		}
		e, c.index.slots[i].ref = c.appendRead(f.table, f.key, f.value, k)
		c.count(k, e.fields(), 1)
	}
	c.free(oldest)
}

func shift(queue *[]*segment) *segment {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
