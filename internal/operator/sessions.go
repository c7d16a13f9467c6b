package operator

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Span is an open session's first and last millisecond. A key's spans do not overlap.
type Span struct{ First, Last int64 }

// maxNewest is how many of a key's spans are stored together.
const maxNewest = 8

// Sessions finds a key's open sessions. Most records belong to one of the newest, which take one read. A backfill
// may hold any number open, so those before them are stored one by one, under the key and their last millisecond.
type Sessions struct{ newest, older *graph.Table }

// NewSessions declares the tables that go with the [Windows] of that name.
func NewSessions(job *graph.Builder, stage *graph.Stage, name string) Sessions {
	return Sessions{newest: job.Table(stage, name, "spans", "spans"), older: job.Table(stage, name, "older", "span").KeyCounted()}
}

// Add puts a span in place of those that it overlaps. It returns the span that covers all, and those, in order.
func (x Sessions) Add(c *task.Call, key []byte, own Span) (joined Span, parts []Span) {
	newest := x.readNewest(c, key)
	if len(newest) > 0 && own.First < newest[0].First {
		parts = x.takeOlder(c, key, own)
	}
	from := 0
	for from < len(newest) && newest[from].Last < own.First {
		from++
	}
	to := from
	for to < len(newest) && newest[to].First <= own.Last {
		to++
	}
	parts = append(parts, newest[from:to]...)
	joined = own
	for _, part := range parts {
		joined = Span{min(joined.First, part.First), max(joined.Last, part.Last)}
	}
	if len(newest) > 0 && joined.Last < newest[0].First {
		x.putOlder(c, key, joined)
	} else {
		x.writeNewest(c, key, slices.Replace(newest, from, to, joined))
	}
	return joined, parts
}

// End forgets the key's session with the given last millisecond, and returns its first.
func (x Sessions) End(c *task.Call, key []byte, last int64) (first int64) {
	newest := x.readNewest(c, key)
	if i := slices.IndexFunc(newest, func(s Span) bool { return s.Last == last }); i >= 0 {
		first = newest[i].First
		x.writeNewest(c, key, slices.Delete(newest, i, i+1))
		return first
	}
	place := byKeyAndTime(key, last)
	if stored, found := c.Get(x.older, place); found {
		first = task.ReadTime(stored)
		c.Delete(x.older, place)
	}
	return first
}

func (x Sessions) readNewest(c *task.Call, key []byte) (spans []Span) {
	stored, _ := c.Get(x.newest, key)
	for pair := range slices.Chunk(stored, 2*task.TimeSize) {
		spans = append(spans, Span{task.ReadTime(pair), task.ReadTime(pair[task.TimeSize:])})
	}
	return spans
}

func (x Sessions) writeNewest(c *task.Call, key []byte, spans []Span) {
	if len(spans) == 0 {
		c.Delete(x.newest, key)
		return
	}
	// The first release kept all of a key's spans here. So many are moved over several calls.
	for len(spans) > maxNewest && !c.Large() {
		x.putOlder(c, key, spans[0])
		spans = spans[1:]
	}
	stored := make([]byte, 0, 2*task.TimeSize*len(spans))
	for _, s := range spans {
		stored = task.AppendTime(task.AppendTime(stored, s.First), s.Last)
	}
	c.Put(x.newest, key, stored)
}

func (x Sessions) putOlder(c *task.Call, key []byte, s Span) {
	c.Put(x.older, byKeyAndTime(key, s.Last), task.AppendTime(nil, s.First))
}

// takeOlder removes and returns the older spans that overlap own.
func (x Sessions) takeOlder(c *task.Call, key []byte, own Span) (taken []Span) {
	c.Scan(x.older, byKeyAndTime(key, own.First), byKeyAndTime(key, task.Forever), func(place, stored []byte) bool {
		s := Span{task.ReadTime(stored), timeAtEnd(place)}
		if s.First > own.Last {
			return false
		}
		taken = append(taken, s)
		c.Delete(x.older, place)
		return s.Last < own.Last
	})
	return taken
}
