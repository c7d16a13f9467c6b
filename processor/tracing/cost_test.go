package tracing_test

import (
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
	"github.com/lockstep-streams/lockstep/processor/tracing"
)

// BenchmarkRecord takes one record through two stages, without brokers and without an exporter.
func BenchmarkRecord(b *testing.B) {
	for _, side := range []struct {
		name    string
		sampler sdktrace.Sampler
	}{{"untraced", nil}, {"none sampled", sdktrace.NeverSample()}, {"all sampled", sdktrace.AlwaysSample()}} {
		b.Run(side.name, func(b *testing.B) {
			job := processor.NewJob("traced")
			if side.sampler != nil {
				tracing.Enable(job, sdktrace.NewTracerProvider(sdktrace.WithSampler(side.sampler)))
			}
			processor.Rekey(processor.From(job, in), "moved", codec.String, codec.String, byValue).To(out)
			d := processortest.New(b, job, processortest.Options{Partitions: 1})
			d.Pause()
			for range b.N {
				processortest.Send(d, in, "key", "value")
			}
			b.ReportAllocs()
			b.ResetTimer()
			d.Resume()
		})
	}
}
