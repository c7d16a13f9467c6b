package task

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// An input that leads to a read is handled in two passes.
//
// Ahead of its turn, a record is decoded and runs through the steps up to the read, which have no state. Its calls
// start, and end in any order. Whatever the record reaches beyond those steps is not run, but kept as a list of actions.
//
// In its turn, once all its calls have ended, the actions run as one ordinary call. The rest of the task sees only an
// input whose head is sometimes not ready. So offsets, event time and commits know nothing of the first pass, and a
// crash loses only calls, which the next owner makes again.

const (
	// readsPerStep is how many records one step reads ahead from an input.
	readsPerStep = 256
	// What a record, a request and an action take beside the user's data.
	aheadRecordBytes, requestBytes, actionBytes = 512, 384, 256
	// decodedPerByte is the memory for each byte of a record: the byte itself, and what it is decoded into.
	decodedPerByte = 3
)

// aheadRecord is a record that has been read before its turn.
type aheadRecord struct {
	feed   *aheadFeed
	order  uint64 // among those of the task
	record fetch.Record
	bytes  int

	begun      bool // the first pass has run, and the fields below are set
	decoded    decoded
	actions    actions
	unfinished int // requests
	err        error
	span       Span // if it is traced, until its turn
}

// action is one thing to do in a record's turn. One of its fields is set.
type action struct {
	run     func(context.Context, *Call) error
	outputs *outputs
	then    *actions // those that follow from a call's result
}

type actions []action

// aheadFeed holds an input's records from the moment that they are read until they have been handled.
type aheadFeed struct {
	Feed
	in      *input
	decoder input // what load needs of the input, with a reader for the first pass

	records []*aheadRecord
	bytes   int
	err     error       // of the feed; it comes after the records
	steps   []*slowStep // that its records have reached
	// stopAt has failed in a way that will pause or stop the task. Reading on would make calls for nothing.
	stopAt *aheadRecord
}

func newAheadFeed(in *input, c *Call) *aheadFeed {
	f := &aheadFeed{Feed: in.feed, in: in, decoder: input{Input: in.Input, at: in.at, call: c, handover: in.handover}}
	if in.Input != nil {
		f.decoder.reader = newReader(in.Input, c)
	}
	in.feed, in.ahead = f, f
	return f
}

func (f *aheadFeed) head() *aheadRecord { return f.records[0] }

func (f *aheadFeed) beforeEnd() bool {
	return f.Feed.Position() < f.in.end.Offset || !f.in.handover.done()
}

// Next returns the first record that has not been handled.
func (f *aheadFeed) Next() (*fetch.Record, error) {
	if len(f.records) == 0 && f.read() == nil {
		return nil, f.err
	}
	return &f.head().record, nil
}

// Position is what may be committed, and so never passes a record that has not been handled.
func (f *aheadFeed) Position() int64 {
	if len(f.records) > 0 {
		return f.head().record.Offset
	}
	return f.Feed.Position()
}

// read appends a copy of the next record, and returns it. It returns nil if none has arrived.
func (f *aheadFeed) read() *aheadRecord {
	if f.err != nil {
		return nil
	}
	var next *fetch.Record
	if next, f.err = f.Feed.Next(); next == nil {
		return nil
	}
	r := &aheadRecord{feed: f, record: *next}
	r.record.Key, r.record.Value, r.record.RawHeaders = bytes.Clone(next.Key), bytes.Clone(next.Value), bytes.Clone(next.RawHeaders)
	f.records = append(f.records, r)
	r.reset()
	return r
}

func (r *aheadRecord) charge(bytes int) {
	r.bytes += bytes
	r.feed.bytes += bytes
}

// reset drops all that a record has led to, so that it is begun afresh.
func (r *aheadRecord) reset() {
	size := len(r.record.Key) + len(r.record.Value) + len(r.record.RawHeaders)
	r.charge(aheadRecordBytes + decodedPerByte*size - r.bytes)
	r.begun, r.actions, r.err = false, nil, nil
}

// dropHead forgets the record that has just been handled.
func (f *aheadFeed) dropHead() {
	if f.stopAt == f.head() {
		f.stopAt = nil
	}
	f.bytes -= f.head().bytes
	f.records[0], f.records = nil, f.records[1:]
}

// wantsMore leaves a quarter of the share for the results of what has been read.
func (f *aheadFeed) wantsMore(share int) bool {
	saturated := slices.ContainsFunc(f.steps, func(s *slowStep) bool { return !s.pool.WantsMore() })
	return !saturated && f.stopAt == nil && f.bytes < share*3/4 && f.beforeEnd()
}

// readAhead begins the records that have arrived, and reports whether it has left some that it could have begun.
func (t *Task) readAhead(ctx context.Context) (more bool) {
	if t.slow.draining.Load() {
		return false
	}
	share := t.env.Slow.Memory.Share()
	for _, f := range t.slow.readers {
		count := 0
		for ; count < readsPerStep && f.wantsMore(share); count++ {
			r := f.read()
			if r == nil || r.record.Offset >= f.in.end.Offset {
				break
			}
			t.beginAhead(ctx, r)
		}
		more = more || count == readsPerStep
	}
	return more
}

// beginAhead runs a record's first pass.
func (t *Task) beginAhead(ctx context.Context, r *aheadRecord) {
	s, f, in := t.slow, r.feed, &r.feed.decoder
	if r.order == 0 {
		s.lastRecord++
		r.order = s.lastRecord
	}
	if f.stopAt == r {
		f.stopAt = nil
	}
	in.record, in.decoded = &r.record, decoded{stamp: Stamp{Never, Never}}
	in.invalid = s.ahead.invoke(func() error { return t.load(in) })
	r.begun, r.decoded = true, in.decoded
	if t.tracer != nil && !in.skips() {
		t.traceAhead(r)
	}
	switch {
	case in.skips():
	case in.invalid != nil:
		t.failAhead(r, in.invalid)
	default:
		t.runAhead(ctx, r, &r.actions, in.reader.Deliver)
	}
}

// continueAhead takes a finished request through the steps that follow its read.
func (t *Task) continueAhead(ctx context.Context, step *slowStep, it *item) {
	p, r := it.Value, it.Value.record
	r.unfinished--
	r.charge(p.remeasure())
	if it.Err != nil {
		t.failAhead(r, fmt.Errorf("%s: %w", step.Name, it.Err))
	} else if r.err == nil {
		t.runAhead(ctx, r, p.then, func(ctx context.Context) error { return p.Finish(ctx, &t.slow.ahead, nil) })
	}
}

// runAhead runs steps that have no state. What they leave for the record's turn goes into the list.
func (t *Task) runAhead(ctx context.Context, r *aheadRecord, list *actions, steps func(context.Context) error) {
	c, f := &t.slow.ahead, r.feed
	if r == f.head() {
		ctx = calls.AfterFailures(ctx, f.in.failures)
	}
	c.begin(ctx, r.decoded.stamp)
	c.setSource(&r.decoded)
	c.pass = aheadPass{record: r, actions: list}
	c.span = r.span
	if r.span != nil {
		ctx = r.span.Into(ctx)
	}
	err := c.invoke(func() error { return steps(ctx) })
	c.keepOutputs()
	requests := c.pass.requests
	c.pass = aheadPass{}
	c.end()
	if err != nil {
		t.failAhead(r, err)
		return
	}
	for _, request := range requests {
		r.unfinished++
		request.step.pool.Add(request.item, t.now)
		if !slices.Contains(f.steps, request.step) {
			f.steps = append(f.steps, request.step)
		}
	}
}

// failAhead notes a failure, which fails the record when its turn comes.
func (t *Task) failAhead(r *aheadRecord, err error) {
	kind := failure.KindOf(err)
	if r.err == nil || kind > failure.KindOf(r.err) {
		r.err = err
	}
	setAside := kind == failure.Rejected || kind == failure.BadRecord && t.env.DeadLetters
	if f := r.feed; !setAside && (f.stopAt == nil || f.stopAt.order < r.order) {
		f.stopAt = r
	}
}

// loadAhead is load for an input that is read ahead.
func (t *Task) loadAhead(ctx context.Context, in *input) {
	r := in.ahead.head()
	if !r.begun {
		t.beginAhead(ctx, r)
	}
	in.decoded = r.decoded
}

// deliver runs the record's second pass.
func (r *aheadRecord) deliver(ctx context.Context, c *Call) error {
	if r.err != nil {
		return r.err
	}
	return r.actions.run(ctx, c)
}

func (list actions) run(ctx context.Context, c *Call) (err error) {
	for _, a := range list {
		switch {
		case a.run != nil:
			err = a.run(ctx, c)
		case a.then != nil:
			err = a.then.run(ctx, c)
		case c.hasRoom():
			c.out.data, c.out.items = append(c.out.data, a.outputs.data...), append(c.out.items, a.outputs.items...)
			c.counts.Out += uint64(len(a.outputs.items))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// aheadPass is what a call that runs ahead has led to so far.
type aheadPass struct {
	record   *aheadRecord
	actions  *actions
	requests []aheadRequest // they start only if the pass succeeds
}

type aheadRequest struct {
	step *slowStep
	item *item
}

// Ahead reports whether the call runs before its record's turn, and so has no state and no event time.
func (c *Call) Ahead() bool { return c.stage == nil }

// RefuseAhead stops the job if the call runs ahead, and has used something that depends on the records before it.
func (c *Call) RefuseAhead(used string) {
	if c.Ahead() {
		c.Fail(failure.Refuse("a Map or FlatMap that leads to a MapAsync used %s, but it runs ahead of earlier records: "+
			"move it after the MapAsync, or insert a Rekey between them", used))
	}
}

// Later leaves something for the record's turn. The call must run ahead.
func (c *Call) Later(run func(context.Context, *Call) error) { c.addAction(action{run: run}) }

// Read asks for a slow call, whose result takes this place among the record's actions. A nil key is none.
// The call must run ahead.
func (c *Call) Read(step *graph.Slow, key []byte, request Request) {
	r := c.pass.record
	p := &pending{Request: request, bytes: request.Size(), record: r, then: new(actions), cause: c.cause()}
	c.addAction(action{then: p.then})
	r.charge(requestBytes + p.bytes + len(key))
	it := &item{Value: p, Order: r.order, Key: string(key), HasKey: key != nil}
	c.pass.requests = append(c.pass.requests, aheadRequest{c.task.slow.steps[step.Index], it})
}

func (c *Call) addAction(a action) {
	c.keepOutputs()
	*c.pass.actions = append(*c.pass.actions, a)
	c.pass.record.charge(actionBytes)
}

// keepOutputs turns what has been emitted so far into an action, so that it keeps its place among the others.
func (c *Call) keepOutputs() {
	if len(c.out.items) > 0 {
		kept := &outputs{data: bytes.Clone(c.out.data), items: slices.Clone(c.out.items)}
		*c.pass.actions = append(*c.pass.actions, action{outputs: kept})
		c.pass.record.charge(kept.cost())
		c.out.reset()
	}
}
