package rescale

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// moveWaiting sends what waits in one of the job's own topics to its new tasks. A key's records were all in one
// partition, so they keep their order. Change may alter each on the way.
func (s *stage) moveWaiting(ctx context.Context, from, to string, change func(*oldTask, *fetch.Record) error) error {
	return s.eachOld(ctx, func(_ context.Context, t *oldTask) error {
		return t.EachWaiting(from, func(r *fetch.Record) error {
			if err := change(t, r); err != nil {
				return failure.Refuse("the record at offset %d of %s[%d]: %w", r.Offset, from, t.partition, err)
			}
			return s.send(to, s.ownerOf(r.Key, t.partition), r)
		})
	})
}

func (s *stage) send(topic string, partition int32, r *fetch.Record) error {
	s.waiting.Add(1)
	return s.write(&kgo.Record{Topic: topic, Partition: partition, Key: r.Key, Value: r.Value, Headers: r.Headers()})
}

func (s *stage) moveRekeyed(ctx context.Context, in *graph.Input) error {
	counts := make([]atomic.Int64, s.count)
	s.rekeyed[in] = counts
	from := s.from.Topic(in)
	sameTasks := !slices.ContainsFunc(s.move.stages, func(other *stage) bool {
		return other.moves() && (other == s || slices.Contains(in.Writers, other.Stage))
	})
	return s.moveWaiting(ctx, from, s.to.Topic(in), func(t *oldTask, r *fetch.Record) (err error) {
		least := t.markIn(from)
		if floor := t.last.Place(from).Floor; floor != nil && r.Offset >= floor.From {
			least = max(least, floor.Mark)
		}
		counts[s.ownerOf(r.Key, t.partition)].Add(1)
		r.Value, err = task.MovedRekeyed(r.Value, least, sameTasks)
		return err
	})
}

// renameLetter has a redriven record name its re-key's topic as the job now calls it.
func (s *stage) renameLetter(_ *oldTask, r *fetch.Record) error {
	letter, headers, err := deadletter.Detach(r.Headers())
	if rekey, is := names.RekeyOf(s.from.Job, letter.Topic); err == nil && is && s.from.Job != s.to.Job {
		letter.Topic = names.Repartition(s.to.Job, rekey)
		r.RawHeaders = fetch.AppendHeaders(nil, letter.Attach(headers))
	}
	return err
}
