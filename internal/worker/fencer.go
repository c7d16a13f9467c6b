package worker

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/internal/txn"
)

// hastePatience is how long a task that only wants to save time waits for every broker to list its transactions.
const hastePatience = 500 * time.Millisecond

// fenceStrangers aborts the job's transactions that were open at the given time and belong to no member.
// Tasks that wait at the same time share one search.
func (w *worker) fenceStrangers(ctx context.Context, at time.Time, patience time.Duration) error {
	_, err := w.fencings.get(ctx, at, func() (struct{}, error) {
		fenced, err := txn.FenceStrangers(ctx, w.client, w.config.Job, patience)
		for _, id := range fenced {
			w.log.Info("fenced the open transaction of a worker that is gone", "transactional_id", id)
		}
		return struct{}{}, err
	})
	return err
}

// hasten is fenceStrangers for a task that could also sit out a transaction's timeout. So a broker that does not
// answer must not hold it up for longer.
func (w *worker) hasten(ctx context.Context, at time.Time) error {
	limited, cancel := context.WithTimeout(ctx, 2*hastePatience)
	defer cancel()
	if err := w.fenceStrangers(limited, at, hastePatience); final(err) {
		return err
	}
	return ctx.Err()
}
