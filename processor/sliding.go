package processor

import (
	"context"

	"github.com/lockstep-streams/lockstep/internal/task"
)

func (a *aggregate[K, V, A]) addToSliding(ctx context.Context, tx *Tx, r Record[K, V]) error {
	c := tx.call
	if c.Time() < c.Horizon(a.horizon) {
		return divert(ctx, tx, a.late, r, a.horizon)
	}
	if key, ok := a.keyOf(tx, r); ok {
		a.sliding.Add(c, key, func(pane []byte) []byte { return a.folded(tx, key, pane, r) })
	}
	return nil
}

func (a *aggregate[K, V, A]) slider(c *task.Call) task.Fire {
	tx := &Tx{c}
	return func(ctx context.Context, last int64, rawKey, _ []byte, discard bool) error {
		sum := a.sliding.MoveTo(c, rawKey, last)
		if sum == nil || discard {
			return nil
		}
		return a.give(ctx, tx, rawKey, a.startOf(last), last, sum)
	}
}
