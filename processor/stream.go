package processor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Stream is the records at one point of a job. It may feed several steps, which each get every record, in the order
// in which they were declared. All that one input record leads to within its stage is one call.
type Stream[K, V any] struct {
	place
	keys   codec.Codec[K]
	source *source[K, V] // if the stream reads a topic or a re-key
	next   []func(context.Context, *Tx, Record[K, V]) error
	// nextSteps holds, for each of next, the step that its time counts for.
	nextSteps []int

	late    *Stream[K, V]       // if its step can find a record late
	history func(time.Duration) // if its step keeps one
}

func (s *Stream[K, V]) push(ctx context.Context, tx *Tx, r Record[K, V]) error {
	if tx.call.Sampled() {
		return s.pushTimed(ctx, tx, r)
	}
	for _, next := range s.next {
		if err := next(ctx, tx, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream[K, V]) pushTimed(ctx context.Context, tx *Tx, r Record[K, V]) (err error) {
	for i := 0; i < len(s.next) && err == nil; i++ {
		previous := tx.call.EnterStep(s.nextSteps[i])
		err = s.next[i](ctx, tx, r)
		tx.call.EnterStep(previous)
	}
	return err
}

// feed has next take the stream's records. If it could run ahead of their turn, it names the steps that it makes.
// Its step must have been declared.
func (s *Stream[K, V]) feed(next func(context.Context, *Tx, Record[K, V]) error, steps ...int) {
	index := len(s.next)
	s.in.job.Last(func() { s.keepInTurn(index, steps) })
	step := s.in.job.LastAfter(s.step)
	if len(steps) > 0 {
		step = steps[0]
	}
	s.next, s.nextSteps = append(s.next, next), append(s.nextSteps, step)
	s.in.spec.MaxTrail = max(s.in.spec.MaxTrail, s.trails)
}

// feedHandler is feed for a step that gives the user's code a Tx. That code may use any timer or table of the stage,
// so none of them may get ahead of this stream.
func (s *Stream[K, V]) feedHandler(next func(context.Context, *Tx, Record[K, V]) error, steps ...int) {
	s.feed(next, steps...)
	stage := s.in.spec
	stage.HasHandlers, stage.Handlers.Trails = true, max(stage.Handlers.Trails, s.trails)
}

// feedTimed is feed for a step that goes by event time.
func (s *Stream[K, V]) feedTimed(next func(context.Context, *Tx, Record[K, V]) error) {
	s.feed(next)
	for _, origin := range s.origins {
		origin.FeedsTimed = true
	}
}

// derive declares a stream that follows s, with the same keys.
func derive[W, K, V any](s *Stream[K, V], kind, name string, also ...int) *Stream[K, W] {
	return &Stream[K, W]{place: s.then(kind, name, also...), keys: s.keys}
}

// Stage is the stage that the stream is in. Tables and timers that its steps use must be declared there.
func (s *Stream[K, V]) Stage() Stage { return s.in }

// Handle ends a chain in a function. Returning nil accepts the record. The context is cancelled when the task
// is taken away.
func (s *Stream[K, V]) Handle(handler func(ctx context.Context, tx *Tx, r Record[K, V]) error) {
	s.in.job.Step(s.in.spec, "handle", "", s.step)
	s.feedHandler(handler)
}

// To ends a chain in a topic. Keys, values and headers are kept; the timestamp is that of the commit.
// Where both topics have the same key codec, a key keeps its very bytes, unless it comes from a window, a stream join or a view.
func (s *Stream[K, V]) To(topic *Topic[K, V]) {
	s.in.job.Step(s.in.spec, "to", topic.name, s.step)
	s.in.job.Output(s.in.spec, topic.name)
	keepSpelling := s.in.job.PassesRecordsOn(s.step)
	s.feed(func(_ context.Context, tx *Tx, r Record[K, V]) error {
		topic.send(tx, Message[K, V]{Key: r.Key, Value: r.Value, NullKey: r.NullKey, Tombstone: r.Tombstone, Headers: r.Headers}, keepSpelling)
		return nil
	})
}

// Filter passes on the records for which keep is true.
func (s *Stream[K, V]) Filter(keep func(Record[K, V]) bool) *Stream[K, V] {
	out := derive[V](s, "filter", "")
	s.split(keep, out, &Stream[K, V]{place: out.place})
	return out
}

// Branch sends each record one of two ways.
func (s *Stream[K, V]) Branch(test func(Record[K, V]) bool) (yes, no *Stream[K, V]) {
	yes, no = derive[V](s, "branch", "yes"), derive[V](s, "branch", "no")
	s.split(test, yes, no)
	return yes, no
}

func (s *Stream[K, V]) split(test func(Record[K, V]) bool, yes, no *Stream[K, V]) {
	s.feed(func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if test(r) {
			return yes.push(ctx, tx, r)
		}
		return no.push(ctx, tx, r)
	}, yes.step, no.step)
}

// Map replaces each record's value. Like a handler, f may use tables and may fail. A tombstone has no value to map,
// and passes as it is.
func Map[K, V, W any](s *Stream[K, V], f func(ctx context.Context, tx *Tx, r Record[K, V]) (W, error)) *Stream[K, W] {
	out := derive[W](s, "map", "")
	s.feedHandler(func(ctx context.Context, tx *Tx, r Record[K, V]) (err error) {
		var value W
		if !r.Tombstone {
			if value, err = f(ctx, tx, r); err != nil {
				return err
			}
		}
		return out.push(ctx, tx, withValue(r, value))
	}, out.step)
	return out
}

// FlatMap is [Map] with any number of values for each record.
func FlatMap[K, V, W any](s *Stream[K, V], f func(ctx context.Context, tx *Tx, r Record[K, V]) ([]W, error)) *Stream[K, W] {
	out := derive[W](s, "flat-map", "")
	s.feedHandler(func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if r.Tombstone {
			return out.push(ctx, tx, withValue(r, *new(W)))
		}
		values, err := f(ctx, tx, r)
		for i := 0; i < len(values) && err == nil; i++ {
			err = out.push(ctx, tx, withValue(r, values[i]))
		}
		return err
	}, out.step)
	return out
}

// Merge makes one stream of several in the same stage.
func Merge[K, V any](first *Stream[K, V], others ...*Stream[K, V]) *Stream[K, V] {
	var steps []int
	for _, s := range others {
		steps = append(steps, s.step)
	}
	out := derive[V](first, "merge", "", steps...)
	first.feed(out.push, out.step)
	for _, s := range others {
		sameStage("Merge", first.in, s.in)
		out.alsoFrom(s.place)
		s.feed(out.push, out.step)
	}
	return out
}

func sameStage(step string, a, b stage) {
	if a != b {
		a.job.Refuse(fmt.Errorf("%s needs both sides in one stage, and they are in %s and %s: use RekeyInto", step, a.spec.Name, b.spec.Name))
	}
}

var errNullKey = errors.New("needs a key, and the record has none")

// keyOf encodes the key of a record for a step that keeps state by key.
func (s *Stream[K, V]) keyOf(tx *Tx, r Record[K, V], name string) ([]byte, bool) {
	if r.NullKey {
		tx.call.Fail(fmt.Errorf("%s %w", name, errNullKey))
		return nil, false
	}
	return encodeKey(tx, s.keys, r.Key, name)
}
