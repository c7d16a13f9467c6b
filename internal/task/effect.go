package task

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// OpenRequest is the [graph.Code] of an outbox. It decodes a stored request, and may keep the bytes.
// A failure sticks to the call.
type OpenRequest func(c *Call, id string, key, value []byte) Request

// IsCode implements [graph.Code].
func (OpenRequest) IsCode() {}

// effect moves committed requests from an outbox into a pool, a few at a time, and their results back into the task.
type effect struct {
	outbox
	step *slowStep

	committed atomic.Int64 // the tickets below this have committed
	loaded    int64        // and those below this have been in the pool
	bytes     int          // of the requests and results in memory
	results   []*item
	failures  int // of the call for the first result
}

func (t *Task) openEffect(step *slowStep) (*effect, error) {
	e := &effect{outbox: outbox{Outbox: step.Outbox}, step: step}
	stored, found, err := t.tables[e.Counts.Index].Get(nil)
	if !found {
		return e, err
	}
	n, err := decodeNumbers(stored)
	e.counts = outboxCounts{nextTicket: n[0], pending: n[1]}
	e.staged = e.counts
	e.committed.Store(e.counts.nextTicket) // A task starts from committed state.
	return e, err
}

func (e *effect) backlogIsFull() bool { return e.counts.pending >= int64(e.Backlog) }

// awaitsEffects reports whether some request's result has not been handled.
func (t *Task) awaitsEffects() bool {
	return t.slow != nil && slices.ContainsFunc(t.slow.effects, func(e *effect) bool { return e.counts.pending > 0 })
}

// Request stores a request of an effect. Its call is made once this one has committed.
func (c *Call) Request(step *graph.Slow, key, value []byte) {
	if c.table(step.Outbox.Requests) == nil {
		return
	}
	// The id is random, since a counter or an offset comes again after a reset, or in a second job. The service
	// would then take a new request for a repeat. Nothing outside sees the id before it has committed.
	id, err := uuid.NewRandomFromReader(c.task.env.Slow.Random)
	c.check(err)
	c.task.slow.steps[step.Index].effect.add(c, key, StoredRequest{ID: id, Value: value, Cause: c.cause()})
}

// acceptRequests makes the requests of the call that is ending part of the finished work.
func (s *slowCalls) acceptRequests() {
	for _, e := range s.effects {
		e.counts = e.staged
	}
}

func (s *slowCalls) undoRequests() {
	for _, e := range s.effects {
		e.staged = e.counts
	}
}

// tickets returns each effect's next ticket, as of the finished work. The caller holds the lock.
func (s *slowCalls) tickets() (next []int64) {
	for _, e := range s.effects {
		next = append(next, e.counts.nextTicket)
	}
	return next
}

// Committed says that a piece of work has committed, so that the effects which it requested may run.
// It may be called by whoever calls Seal.
func (t *Task) Committed(w *Work) {
	for i, next := range w.tickets {
		if t.slow.effects[i].committed.Swap(next) != next {
			t.env.Slow.Wake()
		}
	}
}

// stepEffects loads some requests or handles one result, and reports whether there was anything to do.
func (t *Task) stepEffects(ctx context.Context) (bool, error) {
	for _, e := range t.slow.effects {
		hasRoom := e.step.pool.WantsMore() && e.bytes < t.env.Slow.Memory.Share()
		if hasRoom && e.loaded < e.committed.Load() && !t.slow.draining.Load() {
			return true, t.loadRequests(ctx, e)
		}
		if len(e.results) > 0 {
			return true, t.handleResult(ctx, e)
		}
	}
	return false, nil
}

// loadRequests moves a page of committed requests into the pool.
func (t *Task) loadRequests(ctx context.Context, e *effect) error {
	c, share, upTo := &t.call, t.env.Slow.Memory.Share(), e.committed.Load()
	c.begin(ctx, ResultAt(c.Watermark()))
	count, stopped := 0, false
	load := func(ticket, key []byte) bool {
		at := place{ReadTime(ticket), bytes.Clone(key)}
		stored := e.first(c, at.key)
		request := e.Code.(OpenRequest)(c, stored.ID.String(), at.key, bytes.Clone(stored.Value))
		if c.Failed() {
			return false
		}
		p := &pending{Request: request, bytes: request.Size(), stored: at, cause: stored.Cause}
		e.step.pool.Add(&item{Value: p, Order: uint64(at.ticket)}, t.now)
		e.loaded = at.ticket + 1
		e.bytes += requestBytes + p.bytes
		count++
		stopped = count == readsPerStep || e.bytes >= share
		return !stopped
	}
	err := c.invoke(func() error {
		c.Scan(e.Ready, AppendTime(nil, e.loaded), AppendTime(nil, upTo), load)
		return nil
	})
	if err != nil {
		place := fmt.Sprintf("a request of effect %q", e.step.Name)
		if setAside, stop := t.undoFailed(ctx, err, place); !setAside {
			return stop
		}
		return fmt.Errorf("%s: %w", place, err) // A request that was never tried is not set aside.
	}
	if !stopped {
		e.loaded = upTo
	}
	return nil
}

// handleResult runs the call that takes a request's result, or its last failure, and removes the request.
func (t *Task) handleResult(ctx context.Context, e *effect) error {
	c, it := &t.call, e.results[0]
	p := it.Value
	ctx = calls.AfterFailures(ctx, e.failures)
	c.begin(ctx, ResultAt(c.Watermark()))
	c.forResult = true
	if t.tracer != nil {
		ctx = t.traceResult(ctx, e, p)
	}
	err := t.invokeFor(e.Requests, func() error {
		e.remove(c, p.stored)
		return p.Finish(ctx, c, it.Err)
	})
	if err != nil {
		e.failures++
		setAside, err := t.failResult(ctx, e, p, calls.UnlessExhausted(err, e.failures, 0))
		if !setAside {
			return err
		}
	}
	t.finish(nil, 0)
	e.bytes -= requestBytes + p.bytes
	e.results[0], e.results, e.failures = nil, e.results[1:], 0
	return nil
}

// failResult is undoFailed for the call that took a result. If it is set aside, the request goes too.
func (t *Task) failResult(ctx context.Context, e *effect, p *pending, cause error) (setAside bool, err error) {
	c, key := &t.call, p.stored.key
	setAside, err = t.undoFailed(ctx, cause, fmt.Sprintf("the result of effect %q, for key %.64q", e.step.Name, key))
	if !setAside {
		return false, err
	}
	err = c.invoke(func() error {
		request := e.first(c, key)
		letter := deadletter.Letter{Timer: e.step.Name, Timestamp: t.now.UnixMilli()}
		err := t.deadLetter(letter, &Output{Key: key, Value: request.Value, Headers: request.Cause}, fmt.Errorf("request %s: %w", request.ID, cause))
		e.remove(c, p.stored)
		return err
	})
	return err == nil, err
}
