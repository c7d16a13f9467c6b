package worker

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/state"
)

// purgeEvery is how often committed records are deleted from repartition topics.
const purgeEvery = 30 * time.Second

// purgeList holds the offsets of repartition topics whose commit was confirmed since the last purge.
type purgeList struct {
	mu      sync.Mutex
	offsets kadm.Offsets
}

func (l *purgeList) note(stage *stageLayout, partition int32, committed []state.Input) {
	for i, in := range stage.Inputs {
		if in.Rekey {
			l.mu.Lock()
			l.offsets.AddOffset(committed[i].Topic, partition, committed[i].Offset, -1)
			l.mu.Unlock()
		}
	}
}

func (w *worker) purgeRegularly(ctx context.Context) error {
	for sleep(ctx, purgeEvery) {
		w.purge(ctx)
	}
	return nil
}

// purge may fail: the next commit makes up for it.
func (w *worker) purge(ctx context.Context) {
	list := &w.committer.purgeable
	list.mu.Lock()
	offsets := list.offsets
	list.offsets = nil
	list.mu.Unlock()
	if len(offsets) == 0 {
		return
	}
	deleted, err := kadm.NewClient(w.client).DeleteRecords(ctx, offsets)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil && ctx.Err() == nil {
		w.trouble.report("cannot purge a repartition topic", err)
	}
}
