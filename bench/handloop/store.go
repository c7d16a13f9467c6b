package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

type accounts map[string]account

// store holds each partition's accounts, and reads them from the changelog when it lacks them.
type store struct {
	seeds     kgo.Opt
	admin     *kadm.Client
	changelog string

	mu         sync.Mutex
	partitions map[int32]accounts
}

func (s *store) createChangelog(ctx context.Context) error {
	topics, err := s.admin.ListTopics(ctx, *input)
	if err := errors.Join(err, topics.Error()); err != nil {
		return err
	}
	compacted := map[string]*string{"cleanup.policy": new("compact")}
	_, err = s.admin.CreateTopic(ctx, int32(len(topics[*input].Partitions)), -1, compacted, s.changelog)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// drop forgets everything: after a revoke or an abort, the maps may be ahead of what was committed.
func (s *store) drop(context.Context, *kgo.Client, map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.partitions)
}

func (s *store) load(ctx context.Context, partition int32) (accounts, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, ok := s.partitions[partition]; ok {
		return held, nil
	}
	held, err := s.restore(ctx, partition)
	if err == nil {
		s.partitions[partition] = held
	}
	return held, err
}

func (s *store) restore(ctx context.Context, partition int32) (accounts, error) {
	ends, err := s.admin.ListEndOffsets(ctx, s.changelog)
	if err := errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	held, end := accounts{}, ends[s.changelog][partition].Offset
	if end == 0 {
		return held, nil
	}
	client, err := kgo.NewClient(s.seeds, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.changelog: {partition: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for next := int64(0); next < end; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; record.Attrs.IsControl() {
				continue
			}
			var a account
			if err := json.Unmarshal(record.Value, &a); err != nil {
				return nil, err
			}
			held[string(record.Key)] = a
		}
	}
	return held, nil
}
