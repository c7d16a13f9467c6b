package engine

// index finds references by hash. It holds no pointers, so the collector never reads it, and eight bytes a slot
// let a task hold several times as many keys as a Go map would.
type index struct {
	slots []slot // open addressing, probed in order
	count int
	used  int // slots with [usedBit]
}

// slot is empty if its reference is zero.
type slot struct {
	hash uint32 // with usedBit, which is no part of it
	ref  uint32
}

const (
	usedBit    = 1
	slotSize   = 8
	leastSlots = 16
)

func (x *index) home(hash uint32) int { return int(uint64(hash&^usedBit) * uint64(len(x.slots)) >> 32) }

func (x *index) after(i int) int {
	if i+1 == len(x.slots) {
		return 0
	}
	return i + 1
}

// find returns the slot with the hash whose reference matches, or -1. Slots move at the next insert or remove.
func (x *index) find(hash uint32, matches func(ref uint32) bool) int {
	if x.count == 0 {
		return -1
	}
	for i := x.home(hash); x.slots[i].ref != 0; i = x.after(i) {
		if s := x.slots[i]; s.hash|usedBit == hash|usedBit && matches(s.ref) {
			return i
		}
	}
	return -1
}

func (x *index) insert(hash, ref uint32) {
	x.count++
	x.used += int(hash & usedBit)
	if x.count > len(x.slots)*4/5 {
		x.resize()
	}
	x.place(slot{hash, ref})
}

func (x *index) isUsed(i int) bool { return x.slots[i].hash&usedBit != 0 }

func (x *index) setUsed(i int, used bool) {
	if x.isUsed(i) == used {
		return
	}
	if x.slots[i].hash ^= usedBit; used {
		x.used++
	} else {
		x.used--
	}
}

func (x *index) place(s slot) {
	i := x.home(s.hash)
	for x.slots[i].ref != 0 {
		i = x.after(i)
	}
	x.slots[i] = s
}

func (x *index) resize() {
	old := x.slots
	x.slots = make([]slot, max(leastSlots, x.count*8/5))
	for _, s := range old {
		if s.ref != 0 {
			x.place(s)
		}
	}
}

// remove empties a slot, and moves up those that would otherwise lie beyond a gap from their home.
func (x *index) remove(gap int) {
	x.setUsed(gap, false)
	for i := x.after(gap); x.slots[i].ref != 0; i = x.after(i) {
		home := x.home(x.slots[i].hash)
		// A probe for the slot runs from home to i, perhaps around the end. It must not meet an empty slot.
		crossesGap := home <= gap && home > i
		if gap < i {
			crossesGap = home <= gap || home > i
		}
		if crossesGap {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = slot{}
	x.count--
	if len(x.slots) > max(leastSlots, x.count*15/8) {
		x.resize()
	}
}

func (x *index) reset() {
	if len(x.slots) > leastSlots {
		x.slots = nil
	}
	clear(x.slots)
	x.count, x.used = 0, 0
}
