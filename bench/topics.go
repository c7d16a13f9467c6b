package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// createTopic returns once every partition of the new topic has a leader. It keeps records whatever their timestamps.
func (l *lab) createTopic(ctx context.Context, name string, partitions int) error {
	if _, err := l.admin.CreateTopic(ctx, int32(partitions), -1, map[string]*string{"retention.ms": new("-1")}, name); err != nil {
		return fmt.Errorf("create %s: %w", name, err)
	}
	for deadline := time.Now().Add(l.patience); ; {
		_, err := l.written(ctx, name)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// written returns the sum of the topics' end offsets.
func (l *lab) written(ctx context.Context, topics ...string) (sum int, err error) {
	ends, err := l.admin.ListEndOffsets(ctx, topics...)
	if err := errors.Join(err, ends.Error()); err != nil {
		return 0, fmt.Errorf("find the end of %v: %w", topics, err)
	}
	for _, partitions := range ends {
		for _, end := range partitions {
			sum += int(end.Offset)
		}
	}
	return sum, nil
}

// preload makes a topic hold count records, unless it already does. Its name must determine its content.
func (l *lab) preload(ctx context.Context, topic string, partitions, count int, records iter.Seq[*kgo.Record], opts ...kgo.Opt) error {
	if !slices.Contains(l.inputs, topic) {
		l.inputs = append(l.inputs, topic)
	}
	held, err := l.written(ctx, topic)
	if err == nil && held == count {
		return nil
	}
	if err == nil { // an earlier load was interrupted
		if _, err := l.admin.DeleteTopic(ctx, topic); err != nil {
			return fmt.Errorf("delete %s: %w", topic, err)
		}
	}
	log.Print("loading ", topic)
	if err := l.createTopic(ctx, topic, partitions); err != nil {
		return err
	}
	return l.produce(ctx, topic, records, opts...)
}

// produce sends records as fast as it can, in batches of up to 256 KiB before compression.
func (l *lab) produce(ctx context.Context, topic string, records iter.Seq[*kgo.Record], opts ...kgo.Opt) error {
	client, err := l.producer(topic, opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	return send(ctx, client, records)
}

func (l *lab) producer(topic string, opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		l.seeds(), kgo.DefaultProduceTopic(topic), kgo.RecordDeliveryTimeout(l.patience),
		kgo.ProducerBatchMaxBytes(256 << 10), kgo.ProducerLinger(50 * time.Millisecond), kgo.MaxBufferedRecords(100_000),
	}, opts)...)
}

func send(ctx context.Context, client *kgo.Client, records iter.Seq[*kgo.Record]) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sent := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	now := time.Now()
	for record := range records {
		if ctx.Err() != nil {
			break
		}
		if record.Timestamp.IsZero() {
			record.Timestamp = now // spares a reading of the clock for each
		}
		client.Produce(ctx, record, sent)
	}
	if client.Flush(ctx) != nil || ctx.Err() != nil {
		return fmt.Errorf("produce to %s: %w", client.OptValue(kgo.DefaultProduceTopic), context.Cause(ctx))
	}
	return nil
}
