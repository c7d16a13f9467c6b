package processor

import (
	"context"

	"github.com/lockstep-streams/lockstep/internal/operator"
)

func (a *aggregate[K, V, A]) addToSession(ctx context.Context, tx *Tx, r Record[K, V]) error {
	c := tx.call
	// Any session that the record could have joined ends at its time or later.
	if c.Time() < c.Horizon(a.horizon) {
		return divert(ctx, tx, a.late, r, a.horizon)
	}
	key, ok := a.keyOf(tx, r)
	if !ok {
		return nil
	}
	var sum A
	joined, parts := a.spans.Add(c, key, operator.Span{First: c.Time(), Last: c.Time() + a.gap.Milliseconds() - 1})
	for i, s := range parts {
		stored, _ := a.open.Get(c, key, s.Last)
		part, _ := decodeValue(tx, a.fold.Codec, key, stored, a.name)
		if i > 0 {
			part = a.fold.Merge(sum, part)
		}
		sum = part
		a.open.Delete(c, key, s.Last)
	}
	sum = a.fold.Add(sum, r)
	if value, ok := encodeValue(tx, nil, a.fold.Codec, sum, a.name); ok {
		a.open.Put(c, key, joined.Last, value, false)
	}
	return a.updated(ctx, tx, r, joined.First, joined.Last+1, sum)
}
