package task

import (
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

// spanBytes is about what a recorded span takes while it waits for its commit.
const spanBytes = 2 << 10

// Tracer is the [graph.Code] of a plan that is traced. It is safe for concurrent use.
type Tracer interface {
	graph.Code
	Start(TracedCall) Span
	// Commit ends the spans of the calls that were in a transaction. There is at least one.
	Commit(TracedCommit, []Span)
	// Flush sends what has ended, before the process does.
	Flush(context.Context) error
}

// TracerOf returns a plan's tracer, or nil.
func TracerOf(plan *graph.Plan) Tracer {
	tracer, _ := plan.Tracer.(Tracer)
	return tracer
}

// CallKind says what has caused a call.
type CallKind string

// The kinds of call.
const (
	RecordCall CallKind = "process"
	QueueCall  CallKind = "fire"   // a timer, a window, or work that was put off
	SlowCall   CallKind = "call"   // one try of a read or an effect
	ResultCall CallKind = "result" // it takes the result of an effect
)

// TracedCall describes a call that is about to run.
type TracedCall struct {
	Kind       CallKind
	Name       string // of the input, or of the step
	Job, Stage string
	Partition  int32
	Try        int
	// Causes holds the headers of what led to it: a record, a call, or the calls of a batch.
	Causes [][]kgo.RecordHeader

	// Of a record.
	Topic    string
	Offset   int64
	Redriven bool
}

// TracedCommit describes a transaction that has ended.
type TracedCommit struct {
	Began   time.Time
	Outcome string
	Err     error
	Records int
}

// Span is one call in a trace. Carry may be called at any time; the rest in turn.
type Span interface {
	// Into returns a context for the user's code.
	Into(context.Context) context.Context
	// Carry returns headers that name the span as their cause, and leaves the given ones as they are.
	Carry([]kgo.RecordHeader) []kgo.RecordHeader
	// Recorded reports whether the span is kept. If not, it need not be ended.
	Recorded() bool
	// Fail notes the call's error.
	Fail(error)
	// Returned notes that the call is over. The span then has that end, whenever it is ended.
	Returned(deadLetter bool)
	// End ends a span that is in no transaction.
	End(Outcome)
}

// Outcome is what became of a call that was in no transaction.
type Outcome string

// The outcomes.
const (
	Outside Outcome = ""        // a slow call has nothing to commit
	Undone  Outcome = "undone"  // it failed, and is tried again or stops the job
	Dropped Outcome = "dropped" // its task ended first, and the next owner repeats it
)

// causeIn returns the Causes of a call that follows from the one with the given span, which may be nil.
func causeIn(span Span) [][]kgo.RecordHeader {
	if span == nil {
		return nil
	}
	return [][]kgo.RecordHeader{span.Carry(nil)}
}

func (t *Task) startSpan(call TracedCall) Span {
	call.Job, call.Stage, call.Partition = t.env.Job, t.stage.Name, t.env.Partition
	return t.tracer.Start(call)
}

// startRecordSpan starts the span of a record that has been loaded.
func (t *Task) startRecordSpan(in *input, failures int) Span {
	m := &in.message
	name := m.Topic
	if in.source != nil {
		name = in.source.Name
	}
	return t.startSpan(TracedCall{
		Kind: RecordCall, Name: name, Try: failures + 1, Causes: [][]kgo.RecordHeader{m.Headers}, Topic: m.Topic, Offset: m.Offset, Redriven: in.Input == nil,
	})
}

// traceAhead gives a record its span in its first pass, so that its slow calls lie within that.
func (t *Task) traceAhead(r *aheadRecord) {
	failures := 0
	if r == r.feed.head() {
		failures = r.feed.in.failures
	}
	r.span = t.startRecordSpan(&r.feed.decoder, failures)
	if r.span.Recorded() {
		r.charge(spanBytes)
	}
}

// traceHead gives the call for an input's head its span. A record that was read ahead has had that since.
func (t *Task) traceHead(ctx context.Context, in *input) context.Context {
	if in.ahead == nil {
		t.lastSpan = t.startRecordSpan(in, in.failures)
	} else {
		head := in.ahead.head()
		t.lastSpan, head.span = head.span, nil
	}
	return t.call.trace(ctx, t.lastSpan)
}

// traceQueue gives the call for a queue's entry its span, unless the queue only tidies state.
func (t *Task) traceQueue(ctx context.Context, q *queue) context.Context {
	if !q.Results && (strings.HasSuffix(q.Name, "/expiry") || strings.HasSuffix(q.Name, "/sweep")) {
		return ctx
	}
	call := TracedCall{Kind: QueueCall, Name: graph.StoredName(q.Name), Try: q.failures + 1}
	if q.Urgent {
		// Its entries go before everything else, so the last call has made them. After a takeover that is not known.
		call.Causes = causeIn(t.lastSpan)
		return t.call.trace(ctx, t.startSpan(call))
	}
	t.lastSpan = t.startSpan(call)
	return t.call.trace(ctx, t.lastSpan)
}

// traceResult gives the call that takes an effect's result its span.
func (t *Task) traceResult(ctx context.Context, e *effect, p *pending) context.Context {
	t.lastSpan = t.startSpan(TracedCall{Kind: ResultCall, Name: e.step.Name, Try: e.failures + 1, Causes: [][]kgo.RecordHeader{p.cause}})
	return t.call.trace(ctx, t.lastSpan)
}

// startSlowSpan starts the span of one try, on that try's goroutine.
func (t *Task) startSlowSpan(call *try) Span {
	traced := TracedCall{Kind: SlowCall, Name: call.step.Name, Try: call.failures + 1}
	for _, it := range call.batch {
		traced.Causes = append(traced.Causes, it.Value.cause)
	}
	return t.startSpan(traced)
}

func (c *Call) trace(ctx context.Context, span Span) context.Context {
	c.endSpan(Dropped) // One is left only if the task has been halted.
	c.span = span
	return span.Into(ctx)
}

// cause returns the headers with which a slow call names this call as its cause. They are nil if it is not traced.
func (c *Call) cause() []kgo.RecordHeader {
	if c.span == nil {
		return nil
	}
	return c.span.Carry(nil)
}

func (c *Call) failSpan(err error) {
	if c.span != nil {
		c.span.Fail(err)
	}
}

func (c *Call) endSpan(outcome Outcome) {
	if c.span != nil {
		c.span.End(outcome)
		c.span = nil
	}
}

// keepSpan has the call's span wait, with the rest of its work, for the outcome of their commit.
func (w *Work) keepSpan(c *Call) {
	if c.span.Recorded() {
		c.span.Returned(c.counts.Dead > 0)
		w.spans, w.tracer = append(w.spans, c.span), c.task.tracer
		w.cost += spanBytes
	}
	c.span = nil
}

// EndSpans ends the spans of the work that was in a transaction.
func EndSpans(commit TracedCommit, works ...*Work) {
	var spans []Span
	var tracer Tracer
	for _, w := range works {
		if len(w.spans) > 0 {
			spans, tracer, w.spans = append(spans, w.spans...), w.tracer, nil
		}
	}
	if tracer != nil {
		tracer.Commit(commit, spans)
	}
}

// DropSpans ends the spans of work that will be in no transaction. The work may be nil.
func (w *Work) DropSpans() {
	if w == nil {
		return
	}
	for _, span := range w.spans {
		span.End(Dropped)
	}
	w.spans = nil
}

// DropSpans ends the spans that a halted task still has. Nothing may step or seal it any more.
func (t *Task) DropSpans() {
	t.call.endSpan(Dropped)
	t.work.DropSpans()
	if t.slow == nil {
		return
	}
	for _, f := range t.slow.readers {
		for _, r := range f.records {
			if r.span != nil {
				r.span.End(Dropped)
			}
		}
	}
}
