package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/when"
)

// A startPoint is the value of consume's --start. The zero value is the earliest record.
type startPoint struct {
	latest bool
	time   time.Time
	offset *int64
}

func parseStartPoint(text string, now time.Time) (startPoint, error) {
	if text == "earliest" || text == "latest" {
		return startPoint{latest: text == "latest"}, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
		return startPoint{offset: &offset}, nil
	}
	if at, err := when.Parse(text, now); err == nil {
		return startPoint{time: at}, nil
	}
	return startPoint{}, fmt.Errorf("--start %.80q: use earliest, latest, an offset, %s", text, when.Forms)
}

// topicOffsets are where a topic's partitions begin and end, and where a startPoint lies in them.
type topicOffsets struct {
	first, end, sought kadm.ListedOffsets
	err                error // Some partitions may be known all the same.
}

func (s startPoint) list(ctx context.Context, admin *kadm.Client, topic string) topicOffsets {
	var o topicOffsets
	var firstErr, soughtErr, endErr error
	o.first, firstErr = admin.ListStartOffsets(ctx, topic)
	switch {
	case s.latest:
		// The high watermark may lie in the middle of a transaction that is still open.
		o.sought, soughtErr = admin.ListCommittedOffsets(ctx, topic)
	case s.time.UnixMilli() > 0:
		o.sought, soughtErr = admin.ListOffsetsAfterMilli(ctx, s.time.UnixMilli(), topic)
	default:
		o.sought = o.first
	}
	o.end, endErr = admin.ListEndOffsets(ctx, topic)
	o.err = cmp.Or(firstErr, soughtErr, endErr)
	return o
}

// locate returns the offset at which to start in a partition, and its present end.
func (s startPoint) locate(offsets topicOffsets, partition fetch.Partition) (start, end int64, err error) {
	var found [3]int64
	for i, listed := range []kadm.ListedOffsets{offsets.first, offsets.sought, offsets.end} {
		o, ok := listed.Lookup(partition.Topic, partition.Index)
		if !ok || o.Err != nil {
			return 0, 0, fmt.Errorf("find the ends of %v: %w", partition, cmp.Or(offsets.err, o.Err, errors.New("it has no leader")))
		}
		found[i] = o.Offset
	}
	first, start, end := found[0], found[1], found[2]
	if s.offset == nil {
		return start, end, nil
	}
	if *s.offset < first || *s.offset > end {
		return 0, 0, fmt.Errorf("--start %d is outside %v, which begins at offset %d and ends at %d", *s.offset, partition, first, end)
	}
	return *s.offset, end, nil
}
