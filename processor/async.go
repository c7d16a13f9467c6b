package processor

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// MapAsync is [Map] for a function that waits, as on a service or a database. A task runs many calls at once, one at
// a time for each key, and passes the results on in the order of its input. The name is unique in the job, and labels
// its metrics.
//
// The function has no Tx. It may run more than once for a record, so it should only read: to change something
// outside, use an [Effect]. It must not change the record, and should return when its context ends. Its errors are
// those of a handler, except that a [Retry] holds up only the calls of its key. A tombstone passes without a call.
//
// It may follow an input, a re-key, and steps without state. A [Map] or [FlatMap] before it must use no table, timer
// or event time. Anywhere else, put a [Rekey] first.
func MapAsync[K, V, W any](s *Stream[K, V], name string, calls Calls, f func(ctx context.Context, r Record[K, V]) (W, error)) *Stream[K, W] {
	return mapAsync[W](s, name, calls.limits(Batch{Size: 1}), func(ctx context.Context, requests []task.Request) (err error) {
		r := requests[0].(*readRequest[K, V, W])
		r.result, err = f(ctx, r.record)
		return err
	})
}

// MapAsyncBatch is [MapAsync] with one call for many records. The function returns one value for each, in their order.
// A key may have several records in a batch, but is in one call at a time.
//
// A [Retry] tries all of the records again. After any other error, a panic or the last of [Calls.Tries], the batch is
// halved until the record at fault is alone, and only that one fails.
func MapAsyncBatch[K, V, W any](s *Stream[K, V], name string, calls Calls, batch Batch, f func(ctx context.Context, records []Record[K, V]) ([]W, error)) *Stream[K, W] {
	return mapAsync[W](s, name, calls.limits(batch), func(ctx context.Context, requests []task.Request) error {
		records := make([]Record[K, V], len(requests))
		for i, r := range requests {
			records[i] = r.(*readRequest[K, V, W]).record
		}
		results, err := f(ctx, records)
		if err != nil {
			return err
		}
		if len(results) != len(requests) {
			return fmt.Errorf("it returned %d values for %d records", len(results), len(requests))
		}
		for i, r := range requests {
			r.(*readRequest[K, V, W]).result = results[i]
		}
		return nil
	})
}

func mapAsync[W, K, V any](s *Stream[K, V], name string, limits calls.Limits, perform task.Perform) *Stream[K, W] {
	out := derive[W](s, graph.ReadKind, name)
	step := s.in.job.Read(s.in.spec, out.step, limits, perform)
	s.feed(func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if r.Tombstone {
			return out.push(ctx, tx, withValue(r, *new(W)))
		}
		var key []byte
		if !r.NullKey {
			key, _ = encodeKey(tx, s.keys, r.Key, name) // A failure has failed the call.
		}
		tx.call.Read(step, key, &readRequest[K, V, W]{record: r, out: out})
		return nil
	}, out.step)
	return out
}

// readRequest implements [task.Request].
type readRequest[K, V, W any] struct {
	record Record[K, V]
	result W
	out    *Stream[K, W]
}

func (r *readRequest[K, V, W]) Size() int {
	return calls.SizeOf(&r.record.Value) + calls.SizeOf(&r.result)
}

func (r *readRequest[K, V, W]) Finish(ctx context.Context, c *task.Call, _ error) error {
	return r.out.push(ctx, &Tx{c}, withValue(r.record, r.result))
}

// keepInTurn makes sure that what the stream feeds at the given index gets a record only in its turn, unless one of
// its steps leads to a MapAsync. It does nothing in a stage that has none.
func (s *Stream[K, V]) keepInTurn(index int, steps []int) {
	if !s.in.spec.ReadsAhead() || slices.ContainsFunc(steps, s.in.job.RunsAhead) {
		return
	}
	next := s.next[index]
	s.next[index] = func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if !tx.call.Ahead() {
			return next(ctx, tx, r)
		}
		tx.call.Later(func(ctx context.Context, c *task.Call) error {
			if c.Sampled() {
				previous := c.EnterStep(s.nextSteps[index])
				defer c.EnterStep(previous)
			}
			return next(ctx, &Tx{c}, r)
		})
		return nil
	}
}
