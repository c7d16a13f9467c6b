package processor

import (
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// defaultBacklog is how many requests of an effect a task holds before it stops reading.
const defaultBacklog = 10_000

// Effect changes something outside Kafka, such as a card's balance. Its requests are state: they commit with the call
// that makes them, and survive crashes and moves.
type Effect[K, V any] struct {
	job    *graph.Builder
	spec   *graph.Slow
	keys   codec.Codec[K]
	values codec.Codec[V]
}

// Request is what an [Effect] was asked to do.
type Request[K, V any] struct {
	// ID is a UUID that is the same on every try and every worker. Give it to the service as an idempotency key.
	ID    string
	Key   K
	Value V
}

// NewEffect declares an effect in a stage. The name is what its state is stored under, and is unique in the job.
//
// The function do is called for each request after that has committed, many at once. It has no Tx, must not change
// the request, and should return when its context ends. It runs again after a [Retry] or a timeout, and after a crash
// even if it had succeeded. With a service that honours [Request.ID], the effect happens exactly once.
//
// The function done is a handler like any other, and takes each request's outcome exactly once: the result of do, or
// its final error. That is any error but a Retry, a panic, or the last of [Calls.Tries]. A key's next request starts
// after done has committed.
func NewEffect[K, V, R any](in Stage, name string, keys codec.Codec[K], values codec.Codec[V], calls Calls,
	do func(ctx context.Context, r Request[K, V]) (R, error),
	done func(ctx context.Context, tx *Tx, r Request[K, V], result R, err error) error,
) *Effect[K, V] {
	s := in.stage()
	perform := func(ctx context.Context, requests []task.Request) error {
		r := requests[0].(*effectRequest[K, V, R])
		result, err := do(ctx, r.request)
		if err == nil {
			r.result = result
		}
		return err
	}
	e := &Effect[K, V]{job: s.job, spec: s.job.Effect(s.spec, name, calls.limits(Batch{Size: 1}), task.Perform(perform)), keys: keys}
	e.values = recordTypes(s.job, &e.spec.Outbox.Requests.Types, name, keys, values)
	e.spec.Outbox.Requests.ByHand = byHand(keys, e.values, operator.RequestLayout{}, requestsMayBeMade)
	e.spec.Outbox.Code = task.OpenRequest(func(c *task.Call, id string, key, value []byte) task.Request {
		r := &effectRequest[K, V, R]{effect: e, done: done, id: id, rawKey: key, rawValue: value}
		r.request, _ = r.decode(&Tx{c})
		return r
	})
	return e.Backlog(defaultBacklog)
}

// Backlog sets how many requests may wait in one task before it stops reading its inputs, and returns the effect.
// They wait in state, not in memory. The default is 10,000.
func (e *Effect[K, V]) Backlog(requests int) *Effect[K, V] {
	if requests < 1 {
		e.job.Refuse(fmt.Errorf("the Backlog of %q is %d, and must be at least 1", e.spec.Name, requests))
	}
	e.spec.Outbox.Backlog = requests
	return e
}

// Request asks for the effect, behind the key's earlier requests. If the call is undone, nothing was asked.
func (e *Effect[K, V]) Request(tx *Tx, key K, value V) {
	rawKey, keyOK := encodeKey(tx, e.keys, key, e.spec.Name)
	rawValue, valueOK := encodeValue(tx, nil, e.values, value, e.spec.Name)
	if keyOK && valueOK {
		tx.call.Request(e.spec, rawKey, rawValue)
	}
}

// effectRequest implements [task.Request].
type effectRequest[K, V, R any] struct {
	effect *Effect[K, V]
	done   func(context.Context, *Tx, Request[K, V], R, error) error

	id               string
	rawKey, rawValue []byte
	request          Request[K, V]
	result           R
}

func (r *effectRequest[K, V, R]) decode(tx *Tx) (Request[K, V], bool) {
	e := r.effect
	key, keyOK := decodeStored(tx, e.keys, r.rawKey, e.spec.Name)
	value, valueOK := decodeValue(tx, e.values, r.rawKey, r.rawValue, e.spec.Name)
	return Request[K, V]{ID: r.id, Key: key, Value: value}, keyOK && valueOK
}

func (r *effectRequest[K, V, R]) Size() int {
	return len(r.rawKey) + len(r.rawValue) + calls.SizeOf(&r.request) + calls.SizeOf(&r.result)
}

// Finish decodes the request afresh, since an earlier try of done may have changed what it was given.
func (r *effectRequest[K, V, R]) Finish(ctx context.Context, c *task.Call, failed error) error {
	tx := &Tx{c}
	request, ok := r.decode(tx)
	if !ok {
		return nil // The call has failed.
	}
	return r.done(ctx, tx, request, r.result, failed)
}
