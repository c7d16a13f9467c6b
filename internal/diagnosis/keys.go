package diagnosis

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

const (
	// trackedKeys is how many keys are counted at a time. One with more than that part of the records is among them.
	trackedKeys = 64
	// shownKeys is the most that are reported, and a key needs leastShare of the records and leastSamples to be.
	shownKeys    = 5
	leastShare   = 0.02
	leastSamples = 5
	// maxKeyBytes is how much of a key is kept.
	maxKeyBytes = 256
)

// HotKey is a key with many of its task's records.
type HotKey struct {
	Input     *graph.Input // one that has had it
	Key       []byte
	Cut       bool    // the key is longer
	Share     float64 // of the task's records
	PerSecond float64
}

// hotKeys is the Space-Saving algorithm of Metwally, Agrawal and El Abbadi: a new key takes over the least counter.
type hotKeys struct {
	counters []keyCounter
	records  fading
}

type keyCounter struct {
	hash  uint64
	input *graph.Input
	key   []byte
	cut   bool

	rank    float64 // with what it took over, so that a key that is becoming hot can stay
	records fading  // its own
	samples fading
}

// fading is a sum over the recent past, and what is to be added to it at the next roll.
type fading struct{ sum, fresh float64 }

func (f *fading) roll(fade float64) { f.sum, f.fresh = fade*f.sum+f.fresh, 0 }

var keySeed = maphash.MakeSeed()

func (h *hotKeys) add(in *graph.Input, key []byte, weight float64) {
	h.records.fresh += weight
	if key == nil {
		return
	}
	hash := maphash.Bytes(keySeed, key)
	c := h.counterFor(hash)
	if c.hash != hash {
		kept := key[:min(len(key), maxKeyBytes)]
		*c = keyCounter{hash: hash, input: in, key: append(c.key[:0], kept...), cut: len(kept) < len(key), rank: c.rank}
	}
	c.rank += weight
	c.records.fresh += weight
	c.samples.fresh++
}

// counterFor returns the key's counter, or the one that it is to take over.
func (h *hotKeys) counterFor(hash uint64) (least *keyCounter) {
	for i := range h.counters {
		c := &h.counters[i]
		if c.hash == hash {
			return c
		}
		if least == nil || c.rank < least.rank {
			least = c
		}
	}
	if len(h.counters) < trackedKeys {
		h.counters = append(h.counters, keyCounter{})
		return &h.counters[len(h.counters)-1]
	}
	return least
}

func (h *hotKeys) roll(fade float64) {
	h.records.roll(fade)
	for i := range h.counters {
		c := &h.counters[i]
		c.rank *= fade
		c.records.roll(fade)
		c.samples.roll(fade)
	}
}

// hottest is given the seconds over which the sums were taken.
func (h *hotKeys) hottest(seconds float64) (hot []HotKey) {
	for _, c := range h.counters {
		if records := c.records.sum; c.samples.sum >= leastSamples && records >= leastShare*h.records.sum {
			hot = append(hot, HotKey{c.input, bytes.Clone(c.key), c.cut, records / h.records.sum, records / seconds})
		}
	}
	slices.SortFunc(hot, func(a, b HotKey) int { return cmp.Compare(b.Share, a.Share) })
	return hot[:min(len(hot), shownKeys)]
}
