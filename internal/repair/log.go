package repair

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// span is the offsets from start up to, and without, end.
type span struct{ start, end int64 }

// onOpen says what a scan does on meeting an open transaction.
type onOpen bool

const (
	stopAtOpen onOpen = false
	awaitOpen  onOpen = true
)

func (j *Job) offsetAt(ctx context.Context, p fetch.Partition, place int64) (int64, error) {
	return retry(ctx, func() (int64, error) { return topics.Offset(ctx, j.client, p.Topic, p.Index, place) })
}

// spanOf returns a partition's log start and high watermark.
func (j *Job) spanOf(ctx context.Context, p fetch.Partition) (s span, err error) {
	if s.start, err = j.offsetAt(ctx, p, topics.LogStart); err == nil {
		s.end, err = j.offsetAt(ctx, p, topics.HighWatermark)
	}
	return s, err
}

// scan visits the committed records of a span, until visit returns false or an error.
func (j *Job) scan(ctx context.Context, p fetch.Partition, s span, open onOpen, visit func(*fetch.Record) (bool, error)) error {
	if s.start >= s.end {
		return nil
	}
	wake := make(chan struct{}, 1)
	cursor := j.fetcher.Open(p, s.start, wake)
	defer cursor.Close()
	for moved := time.Now(); ctx.Err() == nil; {
		switch record, err := cursor.Next(); {
		case err != nil:
			return fmt.Errorf("reading %s at offset %d: %w", p, cursor.Position(), err)
		case record != nil && record.Offset < s.end:
			if more, err := visit(record); !more || err != nil {
				return err
			}
			moved = time.Now()
			continue
		}
		ends := cursor.Ends()
		blocked := !ends.At.IsZero() && cursor.Position() >= ends.Stable
		switch {
		case cursor.Position() >= s.end, blocked && open == stopAtOpen:
			return nil
		case time.Since(moved) > patience && blocked:
			return fmt.Errorf("a transaction has kept %s open at offset %d for %v: see `lockstep transactions %s`", p, ends.Stable, patience, j.name)
		case time.Since(moved) > patience:
			return fmt.Errorf("no records from %s for %v", p, patience)
		}
		select {
		case <-wake:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
