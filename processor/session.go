package processor

import (
	"context"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/task"
)

// span is an open session's first and last millisecond. A key's spans are stored in order, and do not overlap.
type span struct{ first, last int64 }

func (a *aggregate[K, V, A]) readSpans(c *task.Call, key []byte) (spans []span) {
	stored, _ := c.Get(a.spans, key)
	for pair := range slices.Chunk(stored, 2*task.TimeSize) {
		spans = append(spans, span{task.ReadTime(pair), task.ReadTime(pair[task.TimeSize:])})
	}
	return spans
}

func (a *aggregate[K, V, A]) writeSpans(c *task.Call, key []byte, spans []span) {
	if len(spans) == 0 {
		c.Delete(a.spans, key)
		return
	}
	stored := make([]byte, 0, 64)
	for _, s := range spans {
		stored = task.AppendTime(task.AppendTime(stored, s.first), s.last)
	}
	c.Put(a.spans, key, stored)
}

func (a *aggregate[K, V, A]) addToSession(ctx context.Context, tx *Tx, r Record[K, V]) error {
	c := tx.call()
	own := span{c.Time(), c.Time() + a.gap.Milliseconds() - 1}
	// Any session that the record could have joined ends at its time or later.
	if a.closed(tx, own.first) {
		return divert(ctx, tx, a.late, r, a.name)
	}
	key, ok := a.from.keyOf(tx, r, a.name)
	if !ok {
		return nil
	}
	spans := a.readSpans(c, key)
	from := 0
	for from < len(spans) && spans[from].last < own.first {
		from++
	}
	var sum A
	joined, to := own, from
	for ; to < len(spans) && spans[to].first <= own.last; to++ {
		stored, _ := c.Queued(a.open, spans[to].last, key)
		part, _ := decodeStored(tx, a.fold.Codec, stored, a.name)
		if to > from {
			part = a.fold.Merge(sum, part)
		}
		sum, joined = part, span{min(joined.first, spans[to].first), max(joined.last, spans[to].last)}
		c.Dequeue(a.open, spans[to].last, key)
	}
	sum = a.fold.Add(sum, r)
	if value, ok := encodeValue(tx, nil, a.fold.Codec, sum, a.name); ok {
		c.Enqueue(a.open, joined.last, key, value)
	}
	a.writeSpans(c, key, slices.Replace(spans, from, to, joined))
	return a.updated(ctx, tx, r, joined.first, joined.last+1, sum)
}

// endSession forgets the key's session with the given last millisecond, and returns its first.
func (a *aggregate[K, V, A]) endSession(c *task.Call, key []byte, last int64) (first int64) {
	a.writeSpans(c, key, slices.DeleteFunc(a.readSpans(c, key), func(s span) bool {
		if s.last == last {
			first = s.first
		}
		return s.last == last
	}))
	return first
}
