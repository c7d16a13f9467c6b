package runner

import (
	"context"
	"sync/atomic"

	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// maxBatchBytes keeps a batch within what one request may hold, whatever its topic would take.
	maxBatchBytes = 64 << 20
)

// A committer runs the Kafka transactions of all of a worker's tasks, one at a time.
type committer struct {
	open func(context.Context) (*txn.Producer, error)
	// letterBytes and journalBytes are the largest batches of those topics, once they are known.
	letterBytes, journalBytes atomic.Int32

	turn     chan struct{}
	producer *txn.Producer // nil until it is needed, and after a failure
}

func (w *sinkWorker) openProducer(ctx context.Context) (*txn.Producer, error) {
	batchBytes := func(topic string) int32 {
		limit := &w.committer.journalBytes
		if topic == w.letterTopic() {
			limit = &w.committer.letterBytes
		}
		return max(limit.Load(), 512) // kgo takes no less.
	}
	return txn.Open(ctx, txn.Config{Group: w.group, Instance: w.instance, Client: w.network.Options(), MaxBatchBytes: batchBytes})
}

// with calls use with a producer that has no transaction open. That decides any that this instance had left open.
func (c *committer) with(ctx context.Context, use func(*txn.Producer) error) (err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.producer == nil {
		if c.producer, err = c.open(ctx); err != nil {
			return err
		}
	}
	err = use(c.producer)
	if err != nil || c.producer.Stale() {
		// A new epoch at once, since an open transaction's offsets would hold up the partition's next owner.
		c.producer.Close()
		fencing, cancel := context.WithTimeout(context.WithoutCancel(ctx), kafkaPatience)
		defer cancel()
		c.producer, _ = c.open(fencing) // Otherwise the next call opens it.
	}
	return err
}

func (c *committer) close() {
	c.turn <- struct{}{}
	if c.producer != nil {
		c.producer.Close()
	}
}
