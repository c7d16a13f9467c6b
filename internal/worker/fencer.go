package worker

import (
	"context"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/internal/txn"
)

// fencer lets tasks that wait at the same time share one search for the transactions of dead workers.
type fencer struct {
	mu      sync.Mutex
	started time.Time // of the last search that succeeded
}

// fenceStrangers aborts the job's transactions that were open at the given time and belong to no member, so that
// nobody sits out their timeout.
func (w *worker) fenceStrangers(ctx context.Context, at time.Time) error {
	w.fencer.mu.Lock()
	defer w.fencer.mu.Unlock()
	if w.fencer.started.After(at) {
		return nil
	}
	started := time.Now()
	fenced, err := txn.FenceStrangers(ctx, w.client, w.config.Job)
	for _, id := range fenced {
		w.log.Info("fenced the open transaction of a worker that is gone", "transactional_id", id)
	}
	if err == nil {
		w.fencer.started = started
	}
	return err
}
