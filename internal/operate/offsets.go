package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// groupOffsets returns the job's offsets, once no transaction can change them.
func (j *Job) groupOffsets(ctx context.Context) (kadm.OffsetResponses, error) {
	offsets, err := failure.RetryBriefly(ctx, Patience, func() (kadm.OffsetResponses, error) {
		offsets, err := kadm.NewClient(j.Client).FetchOffsets(kadm.RequireStable(ctx), j.Name)
		return offsets, cmp.Or(err, offsets.Error())
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", j.Name, err)
	}
	offsets.DeleteFunc(func(o kadm.OffsetResponse) bool { return o.At < 0 })
	return offsets, nil
}

// numberOf returns the number of the commit that wrote an offset, or zero if the job did not.
func numberOf(o kadm.OffsetResponse) uint64 {
	number, _ := changelog.ParseOffsetMetadata(o.Metadata) // Finding the job's topics has refused any that does not parse.
	return number
}

// offsets is [topics.Offsets]. High watermarks are confirmed.
func (j *Job) offsets(ctx context.Context, counts map[string]int32, at int64) (ends, error) {
	return failure.RetryBriefly(ctx, Patience, func() (ends, error) {
		if at == topics.HighWatermark {
			return topics.ConfirmedEnds(ctx, j.Client, counts)
		}
		return topics.Offsets(ctx, j.Client, counts, at)
	})
}

// Offsets implements [rescale.Cluster].
func (j *Job) Offsets(ctx context.Context, topic topics.Info, at int64) ([]int64, error) {
	found, err := j.offsets(ctx, map[string]int32{topic.Name: topic.Partitions}, at)
	return found[topic.Name], err
}

// held is [topics.Held] for a task's place in an input.
func (j *Job) held(ctx context.Context, at changelog.Input, partition int32) (fetch.Span, error) {
	p := fetch.Partition{Topic: at.Topic, TopicID: at.TopicID, Index: partition}
	return failure.RetryBriefly(ctx, Patience, func() (fetch.Span, error) { return topics.Held(ctx, j.Client, p, at.Offset, at.LeaderEpoch) })
}
