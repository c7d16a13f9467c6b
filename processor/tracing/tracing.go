// Package tracing records a job's calls as OpenTelemetry spans.
//
//	job := processor.NewJob("ledger")
//	tracing.Enable(job, provider)
//
// Each call of the job is a span, which its context holds. The span of a record continues the trace in that record's
// W3C traceparent header. What the call emits or re-keys carries the trace on, and so do its slow calls.
//
// A span is sent once the outcome of its transaction is known. It has that outcome as the attribute lockstep.outcome,
// and a link to the span of the commit. A call may run more than once, and only one of its spans says "committed".
//
// The provider decides what is sampled and where it is sent. A job that does not import this package links none of
// OpenTelemetry.
package tracing

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor"
)

// scope is the name under which the spans are recorded.
const scope = "github.com/lockstep-streams/lockstep/processor/tracing"

// Enable has the job's calls traced. Call it while the job is being declared. If the provider has a method ForceFlush,
// as the SDK's has, a worker calls that before it stops. A release may add or remove the call freely.
func Enable(job *processor.Job, provider trace.TracerProvider) {
	declared := job.Stage(graph.MainStage).(graph.Holder).Builder()
	if provider == nil {
		declared.Refuse(errors.New("tracing.Enable was given no provider"))
		return
	}
	declared.Trace(&tracer{provider: provider, spans: provider.Tracer(scope)})
}

// tracer implements [task.Tracer].
type tracer struct {
	provider trace.TracerProvider
	spans    trace.Tracer
}

func (*tracer) IsCode() {}

func (t *tracer) Start(call task.TracedCall) task.Span {
	kind := trace.SpanKindInternal
	if call.Kind == task.RecordCall {
		kind = trace.SpanKindConsumer
	}
	parent, links := parentOf(call)
	ctx := trace.ContextWithSpanContext(context.Background(), parent)
	_, started := t.spans.Start(ctx, string(call.Kind)+" "+call.Name, trace.WithSpanKind(kind), trace.WithLinks(links...))
	if started.IsRecording() {
		started.SetAttributes(attributesOf(call)...)
	}
	return &span{Span: started, parent: parent}
}

// parentOf returns the cause of a call. A batch has many, and links to them all. Its parent is one that is sampled if
// there is any, so that it is missing from no trace that is kept.
func parentOf(call task.TracedCall) (parent trace.SpanContext, links []trace.Link) {
	for _, headers := range call.Causes {
		cause := extract(headers)
		if !parent.IsValid() || cause.IsSampled() && !parent.IsSampled() {
			parent = cause
		}
		if len(call.Causes) > 1 && cause.IsSampled() {
			links = append(links, trace.Link{SpanContext: cause})
		}
	}
	return parent, links
}

// attributesOf describes a call. Keys and values are users' data, and are left out.
func attributesOf(call task.TracedCall) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("lockstep.job", call.Job),
		attribute.String("lockstep.stage", call.Stage),
		attribute.Int("lockstep.partition", int(call.Partition)),
		attribute.Int("lockstep.try", call.Try),
	}
	switch call.Kind {
	case task.RecordCall:
		return append(attributes,
			attribute.String("messaging.system", "kafka"),
			attribute.String("messaging.operation.name", "process"),
			attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.consumer.group.name", call.Job),
			attribute.String("messaging.destination.name", call.Topic),
			attribute.String("messaging.destination.partition.id", strconv.Itoa(int(call.Partition))),
			attribute.Int64("messaging.kafka.offset", call.Offset),
			attribute.Bool("lockstep.redriven", call.Redriven),
		)
	case task.SlowCall:
		return append(attributes, attribute.Int("lockstep.records", len(call.Causes)))
	}
	return attributes
}

// Commit makes the commit's span a child of its first call. As a root it would be sampled on its own, and under a
// sampler that keeps one trace in a hundred, nearly all links to it would lead nowhere.
func (t *tracer) Commit(commit task.TracedCommit, calls []task.Span) {
	outcome := outcomeKey.String(commit.Outcome)
	_, committing := t.spans.Start(calls[0].Into(context.Background()), "commit", trace.WithTimestamp(commit.Began), trace.WithAttributes(
		outcome, attribute.Int("lockstep.records", commit.Records), attribute.Int("lockstep.sampled_calls", len(calls)),
	))
	if commit.Err != nil {
		committing.SetStatus(codes.Error, errorText(commit.Err))
	}
	committing.End()
	link := trace.Link{SpanContext: committing.SpanContext(), Attributes: []attribute.KeyValue{outcome}}
	for _, call := range calls {
		s := call.(*span)
		s.AddLink(link)
		s.End(task.Outcome(commit.Outcome))
	}
}

func (t *tracer) Flush(ctx context.Context) error {
	if flusher, ok := t.provider.(interface{ ForceFlush(context.Context) error }); ok {
		return flusher.ForceFlush(ctx)
	}
	return nil
}
