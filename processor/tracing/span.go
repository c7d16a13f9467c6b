package tracing

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-streams/lockstep/internal/task"
)

const outcomeKey = attribute.Key("lockstep.outcome")

// span implements [task.Span].
type span struct {
	trace.Span
	parent   trace.SpanContext
	returned time.Time // zero while the call runs
}

func (s *span) Into(ctx context.Context) context.Context { return trace.ContextWithSpan(ctx, s.Span) }

// Carry replaces the trace that the record at hand came with. It keeps any other: the user has put that there.
func (s *span) Carry(headers []kgo.RecordHeader) []kgo.RecordHeader {
	named := extract(headers)
	if !s.SpanContext().IsValid() || named.IsValid() && named.SpanID() != s.parent.SpanID() {
		return headers
	}
	return inject(s.SpanContext(), headers)
}

func (s *span) Recorded() bool { return s.IsRecording() }

func (s *span) Fail(err error) { s.SetStatus(codes.Error, errorText(err)) }

// errorText bounds an error, and makes it UTF-8: an exporter of OTLP drops a whole batch over one string that is not.
func errorText(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.1000s", err), "\uFFFD") }

func (s *span) Returned(deadLetter bool) {
	s.returned = time.Now()
	if deadLetter {
		s.SetAttributes(attribute.Bool("lockstep.dead_letter", true))
	}
}

func (s *span) End(outcome task.Outcome) {
	if outcome != task.Outside {
		s.SetAttributes(outcomeKey.String(string(outcome)))
	}
	s.Span.End(trace.WithTimestamp(s.returned))
}
