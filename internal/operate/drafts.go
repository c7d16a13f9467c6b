package operate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/rescale"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	// recordRoom is what a batch needs beside the key and the value of its one record.
	recordRoom = 1 << 10
	// bufferedRecordBytes is the memory that a record takes in the client, beside its own bytes.
	bufferedRecordBytes = 300
	// defaultMaxBytes is Kafka's default for max.message.bytes.
	defaultMaxBytes = 1 << 20
)

// createDrafts makes the topics of a new generation, each with the replication and the settings of the one before.
func (s *switcher) createDrafts(ctx context.Context, drafts []rescale.Topic) (map[string]topics.Info, error) {
	made := make([]topics.Info, len(drafts))
	group, ctx := errgroup.WithContext(ctx)
	for i, draft := range drafts {
		group.Go(func() (err error) {
			spec, limit := draft.Spec, defaultMaxBytes
			if was, exists := s.layout.Topics[draft.Was]; exists {
				spec.Replicas, limit = was.Replicas, was.MaxBytes()
				if err := s.Repair.AdviseOwnSettings(ctx, spec, was.Name); err != nil {
					return err
				}
			}
			if needed := draft.Largest + recordRoom; needed > limit {
				spec = spec.Sized(needed, limit)
			}
			made[i], err = s.create(ctx, spec)
			return err
		})
	}
	byName := map[string]topics.Info{}
	err := group.Wait()
	for _, topic := range made {
		byName[topic.Name] = topic
	}
	return byName, err
}

// create returns once the topic has leaders.
func (s *switcher) create(ctx context.Context, spec topics.Spec) (topics.Info, error) {
	return failure.RetryBriefly(ctx, Patience, func() (topics.Info, error) {
		if _, err := spec.Create(ctx, s.Client); err != nil {
			return topics.Info{}, err
		}
		topic, err := topics.Await(ctx, s.Client, spec.Name)
		if err != nil {
			return topic, err
		}
		if err := spec.Check(topic); err != nil {
			return topic, failure.Refuse("%w", err)
		}
		_, err = topics.Offsets(ctx, s.Client, map[string]int32{spec.Name: spec.Partitions}, topics.HighWatermark)
		return topic, err
	})
}

// fill writes the records that produce gives, outside any transaction.
func (s *switcher) fill(ctx context.Context, made map[string]topics.Info, produce func(rescale.Writer) error) error {
	buffer := int(s.Memory / 16)
	for _, topic := range made {
		buffer = max(buffer, min(topic.MaxBytes(), 1<<30))
	}
	client, err := kgo.NewClient(append(s.Client.Opts(),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.RecordDeliveryTimeout(Patience),
		kgo.AlwaysRetryEOF(), // The settings have worked, so a broker that hangs up is restarting.
		kgo.MaxBufferedBytes(buffer), kgo.MaxBufferedRecords(int(s.Memory/16/bufferedRecordBytes)),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(min(made[topic].MaxBytesToSend(), 100<<20)) }),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	written := func(r *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("writing to %s[%d]: %w", r.Topic, r.Partition, err))
		}
	}
	err = produce(func(r *kgo.Record) error {
		client.Produce(ctx, r, written)
		return ctx.Err()
	})
	if err == nil {
		err = client.Flush(ctx)
	}
	return cmp.Or(context.Cause(ctx), err)
}
