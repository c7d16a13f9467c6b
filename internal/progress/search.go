package progress

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// search follows the tasks of a rescaled stage as they look through an input for strays. See task/handover.go.
type search struct {
	input *graph.Input
	task.SearchReport
	// written is the moment as of which the stages that write the input were complete, at the time of Complete.
	written time.Time

	// Once every task has searched up to target, Complete becomes targetAt.
	target                  []int64
	targetAt, targetWritten time.Time
}

func (t *Tracker) lookAtSearch(ctx context.Context, s *search, began time.Time) error {
	topic := s.input.Name
	counts := Counts{topic: t.counts[topic]}
	if s.target == nil {
		ends, err := t.cluster.HighWatermarks(ctx, counts)
		if err != nil {
			return err
		}
		s.target, s.targetAt, s.targetWritten = ends[topic], began, t.completeAt(s.input.Writers, began)
	}
	offsets, err := t.cluster.Offsets(ctx, counts, false)
	if err != nil {
		return err
	}
	reached := true
	s.Mark, s.Ended = task.Forever, true
	for partition, o := range offsets[topic] {
		found, published := o.Searches[names.Short(topic)]
		// A run that is to end has every task search again, so that it leaves no stray behind.
		if found.Ended && !t.job.UntilEnd {
			continue
		}
		if !published || found.Ended {
			found.Offset, found.Mark = -1, task.Never
		}
		reached = reached && (partition >= len(s.target) || found.Offset >= s.target[partition])
		s.Mark, s.Ended = min(s.Mark, found.Mark), false
	}
	if reached {
		s.Complete, s.written, s.target = s.targetAt, s.targetWritten, nil
	}
	return nil
}

// handedOverAt returns the moment as of which all strays of a stage are in its handover topics, and latest if that is earlier.
func (t *Tracker) handedOverAt(stage *graph.Stage, latest time.Time) time.Time {
	for _, in := range stage.Inputs {
		if s := t.searches[in]; s != nil && s.written.Before(latest) {
			latest = s.written
		}
	}
	return latest
}
