package engine

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

const (
	// A reference is a segment's id above an offset in units of entryAlign.
	offsetBits     = 12
	maxSegmentSize = entryAlign << offsetBits
	// maxShare keeps a store well within what references can address.
	maxShare = 4 << 30
)

// cache holds a store's entries, packed into segments in the order in which they were written or read.
//
// An entry is changed in place until a checkpoint freezes it. A later write appends a new one, and leaves the old as
// garbage. So a checkpoint is a stretch of bytes that nothing changes, and eviction takes whole segments, oldest first.
type cache struct {
	index       index
	seed        maphash.Seed
	segmentSize int
	segments    []*segment // by id; none has the id zero
	freeIDs     []uint32
	spare       []byte

	written   []*segment // hold writes that may be unsaved; the last takes new ones
	read      *segment   // takes entries that the copy agrees with
	evictable []*segment // hold nothing that the copy lacks

	segmentBytes int64
	pinnedBytes  int64  // the part of that in written
	liveBytes    int64  // of the entries in the index, except deleted ones
	seldomBytes  int64  // the part of that in tables that are seldom read
	seldom       []bool // by table

	listedBytes, gapBytes int64 // of the tables' orders
	evicted               evictedKeys
}

type segment struct {
	id     uint32
	data   []byte
	frozen int    // entries before this offset never change
	pin    uint32 // the checkpoint that saves its last write
}

func newCache(budget int64) cache {
	size := aligned(int(min(max(budget/1024, 64), maxSegmentSize)))
	return cache{seed: maphash.MakeSeed(), segmentSize: size, segments: make([]*segment, 1)}
}

// indexBytes is the size of all that finds entries, by key or in order.
func (c *cache) indexBytes() int64 {
	return int64(len(c.index.slots))*slotSize + c.listedBytes + c.gapBytes + c.evicted.bytes
}

func (c *cache) bytes() int64 { return c.segmentBytes + c.indexBytes() }

func (c *cache) hash(table int, key []byte) uint32 {
	return (uint32(maphash.Bytes(c.seed, key)) + uint32(table)*0x9e3779b8) &^ usedBit
}

func (s *segment) ref(offset int) uint32 { return s.id<<offsetBits | uint32(offset/entryAlign) }

func (c *cache) locate(ref uint32) (s *segment, offset int) {
	return c.segments[ref>>offsetBits], int(ref&(1<<offsetBits-1)) * entryAlign
}

// find returns a key's entry, its fields and its slot, or a nil entry and -1.
func (c *cache) find(hash uint32, table int, key []byte) (e entry, f fields, slot int) {
	slot = c.index.find(hash, func(ref uint32) bool {
		s, offset := c.locate(ref)
		e = s.data[offset:]
		f = e.fields()
		return f.table == table && bytes.Equal(f.key, key)
	})
	if slot < 0 {
		return nil, fields{}, slot
	}
	return e, f, slot
}

// remember adds an entry for what the copy holds. The key must have none.
func (c *cache) remember(hash uint32, table int, key, value []byte, k kind) entry {
	e, ref := c.appendRead(table, key, value, k)
	c.index.insert(hash, ref)
	c.count(k, e.fields(), 1)
	return e
}

func (c *cache) appendRead(table int, key, value []byte, k kind) (entry, uint32) {
	if size := entrySize(table, len(key), len(value)); !c.read.fits(size) {
		c.closeRead()
		c.read = c.newSegment(size)
	}
	e, ref := c.read.append(table, key, value, len(value), k)
	c.read.frozen = len(c.read.data)
	return e, ref
}

func (c *cache) closeRead() {
	if c.read != nil {
		c.evictable = append(c.evictable, c.read)
		c.read = nil
	}
}

// appendWritten adds an entry that is pinned until the given checkpoint is saved. The caller puts it into the index.
func (c *cache) appendWritten(table int, key, value []byte, room int, k kind, pin uint32) (entry, uint32) {
	if size := entrySize(table, len(key), room); len(c.written) == 0 || !c.written[len(c.written)-1].fits(size) {
		fresh := c.newSegment(size)
		c.written, c.pinnedBytes = append(c.written, fresh), c.pinnedBytes+int64(cap(fresh.data))
	}
	last := c.written[len(c.written)-1]
	last.pin = pin
	return last.append(table, key, value, room, k)
}

// count notes that an entry has entered the index, with the sign 1, or left it, with -1.
func (c *cache) count(k kind, f fields, sign int64) {
	if k == deleted {
		return
	}
	c.liveBytes += sign * int64(f.size)
	if c.seldom[f.table] {
		c.seldomBytes += sign * int64(f.size)
	}
}

func (s *segment) fits(size int) bool { return s != nil && len(s.data)+size <= cap(s.data) }

func (s *segment) append(table int, key, value []byte, room int, k kind) (entry, uint32) {
	at, size := len(s.data), entrySize(table, len(key), room)
	// The padding serves as room too, unless that would lengthen the varint that states it.
	if padded := room + aligned(size) - size; varintSize(padded) == varintSize(room) {
		room = padded
	}
	s.data = s.data[:at+aligned(size)]
	e := entry(s.data[at:])
	e.setMarks(0)
	head := e[:entryHead]
	for _, n := range [...]int{table, len(key), room} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	keyEnd := len(head) + copy(e[len(head):], key)
	e.set(e[keyEnd:], value, k)
	return e, s.ref(at)
}

// newSegment makes room for an entry of the given size. One that is larger than a segment fills its own.
func (c *cache) newSegment(size int) *segment {
	s := &segment{id: uint32(len(c.segments))}
	if size <= cap(c.spare) {
		s.data, c.spare = c.spare, nil
	} else {
		s.data = make([]byte, 0, max(c.segmentSize, aligned(size)))
	}
	if last := len(c.freeIDs) - 1; last >= 0 {
		s.id, c.freeIDs = c.freeIDs[last], c.freeIDs[:last]
		c.segments[s.id] = s
	} else {
		c.segments = append(c.segments, s)
	}
	c.segmentBytes += int64(cap(s.data))
	return s
}

func (c *cache) free(s *segment) {
	c.segments[s.id] = nil
	c.freeIDs = append(c.freeIDs, s.id)
	c.segmentBytes -= int64(cap(s.data))
	if cap(s.data) == c.segmentSize {
		c.spare = s.data[:0]
	}
}
