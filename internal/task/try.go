package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/failure"
)

// try is one call.
type try struct {
	id       uint64
	ctx      context.Context
	step     *slowStep
	batch    []*item
	failures int // of the tries before it
	err      error
}

func (t *Task) start(step *slowStep, batch []*item) {
	s := t.slow
	s.lastTry++
	call := &try{id: s.lastTry, step: step, batch: batch}
	for _, it := range batch {
		call.failures = max(call.failures, it.Failures())
		if r := it.Value.record; r != nil {
			s.lastCalled = max(s.lastCalled, r.order)
		}
	}
	t.env.Slow.Go(step.Name, func() { t.perform(calls.AfterFailures(s.ctx, call.failures), call) })
}

// perform runs on the call's own goroutine.
func (t *Task) perform(ctx context.Context, call *try) {
	s, step, began := t.slow, call.step, time.Now()
	ctx, cancel := context.WithTimeout(ctx, step.Limits.Timeout)
	defer cancel()
	call.ctx = ctx
	s.mu.Lock()
	s.running[call] = true
	s.mu.Unlock()

	var span Span
	if t.tracer != nil {
		span = t.startSlowSpan(call)
		ctx = span.Into(ctx)
	}
	returned := false
	defer func() {
		if !returned {
			call.err = panicked(recover())
		}
		if span != nil {
			if call.err != nil {
				span.Fail(call.err)
			}
			span.End(Outside)
		}
		t.endCall(call, time.Since(began))
	}()
	requests := make([]Request, len(call.batch))
	for i, it := range call.batch {
		requests[i] = it.Value.Request
	}
	call.err = step.Code.(Perform)(ctx, requests)
	timedOut := ctx.Err() != nil || errors.Is(call.err, context.DeadlineExceeded)
	if call.err != nil && timedOut && failure.KindOf(call.err) == failure.BadRecord {
		call.err = failure.Mark(failure.Retryable, fmt.Errorf("timed out: %w", call.err))
	}
	for _, it := range call.batch {
		it.Value.measured = it.Value.Size()
	}
	returned = true
}

// endCall hands a call back to the task. One that was cancelled is dropped: it is neither a success nor a failure.
func (t *Task) endCall(call *try, took time.Duration) {
	s, step := t.slow, call.step
	cancelled := s.ctx.Err() != nil
	s.mu.Lock()
	delete(s.running, call)
	if !cancelled {
		s.ended = append(s.ended, call)
	}
	s.mu.Unlock()
	if cancelled {
		return
	}
	step.ended.Add(1)
	step.nanoseconds.Add(int64(took))
	if call.err != nil {
		step.failed.Add(1)
	}
	t.env.Slow.Observe(step.Name, took, call.err)
	t.env.Slow.Wake()
}

// OverdueCall identifies the oldest slow call that runs on although its context has ended. It is zero if there is
// none, and never equals a [Progress.Call]. It may be called at any time.
func (t *Task) OverdueCall() (id uint64) {
	if t.slow == nil {
		return 0
	}
	t.slow.mu.Lock()
	defer t.slow.mu.Unlock()
	for call := range t.slow.running {
		if call.ctx.Err() != nil && (id == 0 || call.id < id) {
			id = call.id
		}
	}
	return 2 * id // The ids of handlers are odd.
}

// CallStats describes one slow step since the task was taken over.
type CallStats struct {
	Name     string
	InFlight int64
	Waiting  int64 // records or requests without a result, those in flight included
	Ended    int64
	Failed   int64
	Time     time.Duration // of all that have ended
}

// CallStats may be called at any time.
func (t *Task) CallStats() (stats []CallStats) {
	if t.slow == nil {
		return nil
	}
	for _, s := range t.slow.steps {
		stats = append(stats, CallStats{
			Name: s.Name, InFlight: s.inFlight.Load(), Waiting: s.waiting.Load(),
			Ended: s.ended.Load(), Failed: s.failed.Load(), Time: time.Duration(s.nanoseconds.Load()),
		})
	}
	return stats
}
