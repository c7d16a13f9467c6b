package operator

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// panesPerCall is how many panes one call turns over.
const panesPerCall = 256

// Merge joins two encoded aggregates of a key. Its result is the caller's to keep.
type Merge func(c *task.Call, key, earlier, later []byte) []byte

// Sliding moves a window over each key's records, at a cost that does not grow with their number.
//
// The records of one millisecond are a pane. Time is cut into blocks as long as the window, so a window covers the
// end of one block and the start of the next. For the start it keeps one aggregate, to which each pane is added as it
// enters. When a block is complete its panes are turned over, from the newest to the oldest: each then holds the
// aggregate of those after it, which is what is left of the block once that pane has gone.
//
// The queue has an entry for each time at which a pane enters or leaves. Throughout, a nil aggregate is that of nothing.
type Sliding struct {
	moves  Windows
	panes  *graph.Table // by key and negated time, so that a scan goes back in time
	slides *graph.Table // by key
	size   int64
	merge  Merge
}

// slide is where one key's window stands.
type slide struct {
	block        int64 // the start of the block that the window ends in
	turnFrom     int64 // the newest of its panes that is not turned over yet
	older, newer []byte
}

// NewSliding declares the tables that go with a queue.
func NewSliding(job *graph.Builder, moves Windows, size int64, merge Merge) *Sliding {
	stage, name := moves.Stage, moves.Name
	return &Sliding{moves, job.Table(stage, name, "panes", "panes").KeyCounted(), job.Table(stage, name, "slides", "slide"), size, merge}
}

func paneKey(key []byte, at int64) []byte { return byKeyAndTime(key, -at) }

func (s *Sliding) pane(c *task.Call, key []byte, at int64) (aggregate []byte, found bool) {
	stored, found := c.Get(s.panes, paneKey(key, at))
	return readAggregate(stored), found
}

func readAggregate(stored []byte) []byte {
	return bytes.Clone((&kbin.Reader{Src: stored}).VarintBytes())
}

// Add changes the pane of the record at hand.
func (s *Sliding) Add(c *task.Call, key []byte, add func(pane []byte) []byte) {
	pane, found := s.pane(c, key, c.Time())
	c.Put(s.panes, paneKey(key, c.Time()), kbin.AppendVarintBytes(nil, add(pane)))
	if !found {
		s.moves.Put(c, key, c.Time(), nil, false)
	}
}

// MoveTo takes an entry of the queue, and returns the aggregate of the window with that last millisecond. It also
// returns nil if it needs more calls, for which it queues the entry again.
func (s *Sliding) MoveTo(c *task.Call, key []byte, last int64) []byte {
	block := FirstStart(last, s.size, s.size)
	w := s.load(c, key, block)
	if w.block < block {
		if !s.turnOver(c, key, &w) {
			s.store(c, key, w)
			c.Postpone(last, key)
			return nil
		}
		w = slide{block: block, turnFrom: block + s.size - 1, older: w.older}
	}
	if rest, leaves := s.pane(c, key, last-s.size); leaves {
		w.older = rest
		c.Delete(s.panes, paneKey(key, last-s.size))
	}
	if pane, enters := s.pane(c, key, last); enters {
		w.newer = s.join(c, key, w.newer, pane)
		s.moves.Put(c, key, last+s.size, nil, false)
	}
	if w.older == nil && w.newer == nil {
		c.Delete(s.slides, key)
		return nil
	}
	s.store(c, key, w)
	return s.join(c, key, w.older, w.newer)
}

// turnOver goes on with the panes of a block that is complete, and reports whether it is done. By then all of the
// block before has left, so older starts empty, and ends as the aggregate of the whole block.
func (s *Sliding) turnOver(c *task.Call, key []byte, w *slide) (done bool) {
	turned := 0
	done = true
	c.Scan(s.panes, paneKey(key, w.turnFrom), paneKey(key, w.block-1), func(place, stored []byte) bool {
		if turned == panesPerCall || turned > 0 && c.Large() {
			w.turnFrom, done = -timeAtEnd(place), false
			return false
		}
		turned++
		pane := readAggregate(stored)
		c.Put(s.panes, place, kbin.AppendVarintBytes(nil, w.older))
		w.older = s.join(c, key, pane, w.older)
		return !c.Failed()
	})
	return done
}

func (s *Sliding) join(c *task.Call, key, earlier, later []byte) []byte {
	switch {
	case earlier == nil:
		return later
	case later == nil:
		return earlier
	}
	return s.merge(c, key, earlier, later)
}

func (s *Sliding) load(c *task.Call, key []byte, block int64) slide {
	stored, found := c.Get(s.slides, key)
	if !found {
		return slide{block: block, turnFrom: block + s.size - 1}
	}
	r := kbin.Reader{Src: bytes.Clone(stored)}
	w := slide{block: r.Varlong(), turnFrom: r.Varlong(), older: r.VarintBytes(), newer: r.VarintBytes()}
	if !r.Ok() {
		c.Fail(errFormat("a sliding window"))
	}
	return w
}

func (s *Sliding) store(c *task.Call, key []byte, w slide) {
	stored := kbin.AppendVarlong(kbin.AppendVarlong(nil, w.block), w.turnFrom)
	c.Put(s.slides, key, kbin.AppendVarintBytes(kbin.AppendVarintBytes(stored, w.older), w.newer))
}
