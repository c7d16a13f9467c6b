package tracing

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// w3c reads and writes the headers traceparent and tracestate.
var w3c propagation.TraceContext

var traceHeaders = w3c.Fields()

// extract returns the span that headers name. It is invalid if they name none, or are malformed.
func extract(headers []kgo.RecordHeader) trace.SpanContext {
	if len(headers) == 0 {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(w3c.Extract(context.Background(), &carrier{headers}))
}

// inject returns a copy of headers that names the span, and no other.
func inject(span trace.SpanContext, headers []kgo.RecordHeader) []kgo.RecordHeader {
	isTrace := func(h kgo.RecordHeader) bool { return slices.Contains(traceHeaders, h.Key) }
	copied := carrier{slices.DeleteFunc(slices.Clone(headers), isTrace)}
	w3c.Inject(trace.ContextWithSpanContext(context.Background(), span), &copied)
	return copied.headers
}

// carrier implements [propagation.TextMapCarrier].
type carrier struct{ headers []kgo.RecordHeader }

// Get returns the last header of that name, as Kafka's Java client does.
func (c *carrier) Get(key string) string {
	for _, h := range slices.Backward(c.headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (c *carrier) Set(key, value string) {
	c.headers = append(c.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() (keys []string) {
	for _, h := range c.headers {
		keys = append(keys, h.Key)
	}
	return keys
}
