package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	jobtask "github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/translate"
	"github.com/lockstep-streams/lockstep/txn"
)

var errNothingStored = errors.New("no position is stored")

// A journal is the Kafka side of one attempt. It commits each batch with its position.
type journal struct {
	*task
	topics   map[string]topics.Info // as they were at the takeover
	reviewed time.Time
	producer *txn.Producer
	failed   bool  // a transaction may be open
	offset   int64 // of the last position in its topic

	batches   chan translate.Batch
	committed chan struct{} // has a token for each batch that has committed, until the feed takes it
	last      atomic.Pointer[position.Position]
}

// openJournal reads the position once no earlier owner can change it.
func (t *task) openJournal(ctx context.Context) (*journal, position.State, error) {
	j := &journal{task: t, reviewed: time.Now(), batches: make(chan translate.Batch, 1), committed: make(chan struct{}, 1)}
	var err error
	if j.topics, err = t.confirmTopics(ctx); err != nil {
		return nil, position.State{}, err
	}
	if err := j.openProducer(ctx); err != nil {
		return nil, position.State{}, err
	}
	stored, err := j.takeOver(ctx)
	if err != nil {
		j.close()
		return nil, stored, err
	}
	j.last.Store(new(stored.Position))
	return j, stored, nil
}

func (j *journal) openProducer(ctx context.Context) error {
	limit := func(topic string) int32 { return int32(max(batchBytes(j.topics[topic]), 512)) } // kgo takes no less.
	producer, err := txn.Open(ctx, txn.Config{Group: j.group(), Instance: j.host.Instance, Client: j.network.Options(), MaxBatchBytes: limit})
	if err == nil {
		j.producer = producer
	}
	return err
}

func (j *journal) takeOver(ctx context.Context) (stored position.State, err error) {
	own := j.topics[j.positionTopic()]
	number := func(o txn.Offset) uint64 {
		n, _ := changelog.ParseOffsetMetadata(o.Metadata)
		return n
	}
	offsets, err := txn.StableOffsets(ctx, j.offsets, txn.Query{
		Topics: []txn.Topic{{Name: own.Name, ID: own.ID}}, Partitions: []int32{0},
		OnWait: func(reason error) { j.waitFor(reason.Error()) }, Ours: func(o txn.Offset) bool { return number(o) > 0 },
	})
	if err != nil {
		return stored, err
	}
	stored, j.offset, err = j.readPosition(ctx, own, func(wait fetch.Wait) error {
		j.waitFor(wait.String())
		if wait.Open {
			_ = txn.FenceNonMembers(ctx, j.offsets, kafkaPatience) // Failing that, it times out.
		}
		return nil
	})
	if err == nil && len(offsets) > 0 && stored.Number > 0 && number(offsets[0]) > stored.Number {
		err = failure.Refuse("topic %s has lost the source's last commits, %d to %d: %s", own.Name, stored.Number+1, number(offsets[0]), j.startOver())
	}
	return stored, err
}

// readPosition also returns where the topic ends.
func (w *sourceWorker) readPosition(ctx context.Context, own topics.Info, onWait func(fetch.Wait) error) (stored position.State, end int64, err error) {
	span, err := topics.ConfirmedSpan(ctx, w.client, own.Partition(0))
	if err != nil {
		return stored, 0, err
	}
	values := map[string][]byte{}
	err = fetch.Scanner{Fetcher: w.fetcher, OnWait: onWait}.Scan(ctx, own.Partition(0), span, func(r *fetch.Record) (bool, error) {
		if r.Value == nil {
			delete(values, string(r.Key))
		} else {
			values[string(r.Key)] = bytes.Clone(r.Value)
		}
		return true, nil
	})
	if err != nil {
		return stored, 0, err
	}
	if stored, err = position.Decode(values); err != nil {
		return stored, 0, failure.Refuse("the position in topic %s cannot be used, since %w; or, %s", own.Name, err, w.startOver())
	}
	return stored, span.End, nil
}

// run commits batches until there are no more. When ctx ends, the commit under way has a moment to finish.
func (j *journal) run(ctx context.Context) error {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(kafkaPatience, cancel) })()
	for b := range j.batches {
		if err := j.commit(work, b); err != nil {
			return err
		}
		j.committed <- struct{}{}
	}
	return nil
}

func (j *journal) commit(ctx context.Context, b translate.Batch) error {
	if err := j.reviewTopics(ctx); err != nil {
		return err
	}
	changes, own := len(b.Records), j.topics[j.positionTopic()]
	for _, entry := range append(b.Entries, b.Position.Entry()) {
		if size := len(entry.Key) + len(entry.Value) + translate.RecordOverhead; size > batchBytes(own) {
			return failure.Refuse("the entry %q needs %d bytes, and topic %s takes %d: raise its max.message.bytes", entry.Key, size, own.Name, batchBytes(own))
		}
		b.Records = append(b.Records, kgo.Record{Topic: own.Name, Key: entry.Key, Value: entry.Value})
	}
	// The offset is there to be fenced by, and to count commits. It names the end of the topic after this commit, as
	// far as that can be known, so that no tool shows a lag.
	const marker = 1
	end := j.offset + int64(len(b.Records)-changes) + marker
	start := time.Now()
	outcome, err := j.producer.Commit(ctx, txn.Transaction{
		Records:    b.Records,
		Offsets:    []txn.Offset{{Topic: own.Name, Offset: end, Metadata: changelog.Commit{Number: b.Position.Number}.OffsetMetadata()}},
		Generation: j.member.Generation(map[coordinator.TaskID]coordinator.Tenure{j.id: j.tenure}),
	})
	j.metrics.Outcome(outcome, time.Since(start))
	if changes > 0 && j.pace.note(outcome, b.Bytes, time.Since(start)) {
		j.log.Warn("commits keep timing out, so database transactions are now split sooner", "bytes", j.pace.splitAt())
	}
	if err != nil {
		j.failed = true
		return fmt.Errorf("committing position %s: %w", b.Position.LSN, err)
	}
	j.last.Store(new(b.Position))
	j.offset = b.Records[len(b.Records)-1].Offset + 1 + marker
	j.metrics.Committed(stageName, jobtask.Counts{In: uint64(changes), Out: uint64(changes)})
	if changes > 0 {
		j.timestamp.Store(b.Records[changes-1].Timestamp.UnixMilli())
	}
	if j.producer.Stale() {
		defer j.producer.Close()
		return j.openProducer(ctx)
	}
	return nil
}

// reviewTopics ends the attempt if a topic is no longer what it was. The next takeover says what that means.
func (j *journal) reviewTopics(ctx context.Context) error {
	if time.Since(j.reviewed) < reviewEvery {
		return nil
	}
	j.reviewed = time.Now()
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	now, err := topics.List(ctx, j.client, j.topicNames()...)
	if err != nil {
		return fmt.Errorf("looking at the topics: %w", err)
	}
	for name, was := range j.topics {
		if is := now.Topics[name]; is.ID != was.ID || is.Partitions != was.Partitions {
			return fmt.Errorf("topic %s has changed", name)
		}
	}
	return nil
}

// proveOwner commits the last position again, which only the task's owner can do.
func (j *journal) proveOwner(ctx context.Context) error {
	again := *j.last.Load()
	if again.Number == 0 {
		return errNothingStored
	}
	again.Number++
	return j.commit(ctx, translate.Batch{Position: again})
}

func (j *journal) close() {
	j.producer.Close()
	if j.failed { // The offsets of an open transaction would hold the next owner up.
		ctx, cancel := context.WithTimeout(context.Background(), kafkaPatience)
		defer cancel()
		_ = txn.Fence(ctx, j.client, txn.ID(j.group(), j.host.Instance)) // Failing that, it times out.
	}
}
