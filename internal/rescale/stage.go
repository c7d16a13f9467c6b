package rescale

import (
	"cmp"
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// stage is the move of one stage.
type stage struct {
	*graph.Stage
	move  *Move
	from  graph.Naming
	old   []*oldTask
	count int32 // of new tasks

	// What the survey has found.
	rule     partitioner.Rule // places the keys; it is unnamed if none has ever had to be placed
	redriven bool             // dead letters wait to come back
	refill   map[string]bool  // the tables of steps that are yet to be given all of their view
	starts   map[*graph.Input][]int64

	to    graph.Naming
	write Writer
	// What was written.
	entries, waiting atomic.Int64
	rekeyed          map[*graph.Input][]atomic.Int64 // by new task
	handedOver       map[*graph.Input][]handedOver   // by partition
}

type oldTask struct {
	*cut.Task
	partition int32
	last      changelog.Commit // in today's form
}

func newStage(m *Move, spec *graph.Stage, old []*cut.Task, count int32) *stage {
	s := &stage{
		Stage: spec, move: m, from: m.config.From.Naming, count: count, refill: map[string]bool{},
		starts: map[*graph.Input][]int64{}, rekeyed: map[*graph.Input][]atomic.Int64{}, handedOver: map[*graph.Input][]handedOver{},
	}
	s.rule = s.from.Generation.Rules[spec.Name]
	if spec.Pattern != nil {
		s.count = max(count, int32(len(old)))
	}
	for p, t := range old {
		s.old = append(s.old, &oldTask{t, int32(p), task.WithProgress(spec, s.from, t.Commit)})
	}
	return s
}

func (s *stage) was() int32 { return int32(len(s.old)) }

func (s *stage) moves() bool { return s.count != s.was() }

// classes is the greatest common divisor of the two counts.
func (s *stage) classes() int32 {
	a, b := s.count, s.was()
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// sourcesOf returns the old tasks from which a new one may get keys.
func (s *stage) sourcesOf(partition int32) (sources []*oldTask) {
	for p := partition % s.classes(); p < s.was(); p += s.classes() {
		sources = append(sources, s.old[p])
	}
	return sources
}

// heirsOf returns the new tasks that may get keys from an old one.
func (s *stage) heirsOf(t *oldTask) (heirs []int32) {
	for p := t.partition % s.classes(); p < s.count; p += s.classes() {
		heirs = append(heirs, p)
	}
	return heirs
}

// ownerOf returns the new task for a record that lies in the given partition.
func (s *stage) ownerOf(key []byte, partition int32) int32 {
	if key == nil || !s.moves() || s.rule == partitioner.Unnamed {
		return partition % s.count
	}
	return s.rule.Partition(key, s.count)
}

func (s *stage) topicOf(in *graph.Input) topics.Info { return s.move.config.Layout.Topics[in.Name] }

// handsOver reports whether the unread records of an input have to go to other tasks.
func (s *stage) handsOver(in *graph.Input) bool {
	return !in.Rekey && s.moves() && (s.Stateful() || s.from.Handover(in) != "")
}

func (s *stage) hasHandover(in *graph.Input) bool {
	return s.handsOver(in) || s.from.Handover(in) != ""
}

// place returns where a partition of one of the user's topics has been read to, or else its start.
func (s *stage) place(in *graph.Input, partition int32) changelog.Input {
	topic := s.topicOf(in)
	at := changelog.Input{Topic: topic.Name, TopicID: topic.ID, Offset: s.starts[in][partition]}
	if partition < s.was() {
		at = *cmp.Or(s.old[partition].last.Place(in.Name), &at)
	}
	at.Partitions = topic.Partitions
	return at
}

// eachOld calls f for the old tasks, several at once.
func (s *stage) eachOld(ctx context.Context, f func(context.Context, *oldTask) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.move.config.Parallel)
	for _, t := range s.old {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return f(ctx, t)
		})
	}
	return group.Wait()
}

func (s *stage) writeAll(ctx context.Context) error {
	if err := s.writeState(ctx); err != nil {
		return err
	}
	for _, in := range s.Inputs {
		var err error
		switch {
		case in.Rekey:
			err = s.moveRekeyed(ctx, in)
		case s.handsOver(in):
			err = s.handOver(ctx, in)
		case s.hasHandover(in):
			err = s.moveWaiting(ctx, s.from.Handover(in), s.to.Handover(in), func(*oldTask, *fetch.Record) error { return nil })
		}
		if err != nil {
			return err
		}
	}
	return s.moveWaiting(ctx, s.from.Redrive(s.Name), s.to.Redrive(s.Name), s.renameLetter)
}
