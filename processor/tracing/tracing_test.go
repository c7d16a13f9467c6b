package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
	"github.com/lockstep-streams/lockstep/processor/tracing"
)

type (
	record  = processor.Record[string, string]
	message = processor.Message[string, string]
	request = processor.Request[string, string]
)

var (
	in  = processor.NewTopic("in", codec.String, codec.String)
	out = processor.NewTopic("out", codec.String, codec.String)
)

const producerSpan = "00f067aa0ba902b7"

func traceID(n int) string { return fmt.Sprintf("a%031x", n) }

func traceparent(n int, sampled bool) []kgo.RecordHeader {
	flags := map[bool]string{false: "00", true: "01"}[sampled]
	return []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-" + traceID(n) + "-" + producerSpan + "-" + flags)}}
}

// recorder holds a job's spans.
type recorder struct {
	*tracetest.SpanRecorder
	provider trace.TracerProvider
}

func newRecorder() recorder {
	spans := tracetest.NewSpanRecorder()
	return recorder{spans, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
}

func (r recorder) newJob() *processor.Job {
	job := processor.NewJob("traced")
	tracing.Enable(job, r.provider)
	return job
}

func (r recorder) find(id trace.SpanID) sdktrace.ReadOnlySpan {
	ended := r.Ended()
	if i := slices.IndexFunc(ended, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().SpanID() == id }); i >= 0 {
		return ended[i]
	}
	return nil
}

func attributeOf(s sdktrace.ReadOnlySpan, key string) string {
	for _, a := range s.Attributes() {
		if string(a.Key) == key {
			return a.Value.String()
		}
	}
	return ""
}

// path names a span and those above it, from the top, each with its outcome unless that is to have committed.
func (r recorder) path(s sdktrace.ReadOnlySpan) string {
	name := s.Name()
	if outcome := attributeOf(s, "lockstep.outcome"); outcome != "" && outcome != "committed" {
		name += " (" + outcome + ")"
	}
	if attributeOf(s, "lockstep.dead_letter") != "" {
		name += " (dead letter: " + s.Status().Description + ")"
	}
	if parent := r.find(s.Parent().SpanID()); parent != nil {
		return r.path(parent) + " > " + name
	} else if s.Parent().IsValid() {
		return s.Parent().SpanID().String() + " > " + name
	}
	return name
}

// require checks the paths of all spans but those of commits.
func (r recorder) require(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, s := range r.Ended() {
		if s.Name() != "commit" {
			got = append(got, strings.Replace(r.path(s), producerSpan, "producer", 1))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the spans (-want +got):\n%s", diff)
	}
}

// causeOf returns the span that a record's one traceparent header names.
func (r recorder) causeOf(t *testing.T, headers []kgo.RecordHeader) sdktrace.ReadOnlySpan {
	t.Helper()
	named := slices.DeleteFunc(slices.Clone(headers), func(h kgo.RecordHeader) bool { return h.Key != "traceparent" })
	if len(named) != 1 {
		t.Fatalf("the headers are %s", headers)
	}
	id, _ := trace.SpanIDFromHex(strings.Split(string(named[0].Value), "-")[2])
	cause := r.find(id)
	if cause == nil {
		t.Fatalf("no span has ended for %s", headers)
	}
	return cause
}

func byValue(r record) string { return r.Value }

// chain has every kind of step through which a trace goes. Each function makes a span of its own.
func chain(job *processor.Job, provider trace.TracerProvider) *processor.Job {
	own := func(ctx context.Context) {
		_, span := provider.Tracer("").Start(ctx, "own")
		span.End()
	}
	read := processor.MapAsync(processor.From(job, in), "read", processor.Calls{}, func(ctx context.Context, r record) (string, error) {
		own(ctx)
		return r.Value, nil
	})
	moved := processor.Rekey(read, "moved", codec.String, codec.String, byValue)
	write := processor.NewEffect(moved.Stage(), "write", codec.String, codec.String, processor.Calls{},
		func(ctx context.Context, r request) (string, error) { own(ctx); return r.Value, nil },
		func(ctx context.Context, tx *processor.Tx, r request, result string, _ error) error {
			own(ctx)
			out.Emit(tx, r.Key, result)
			return nil
		})
	moved.Handle(func(ctx context.Context, tx *processor.Tx, r record) error {
		own(ctx)
		write.Request(tx, r.Key, r.Value)
		return nil
	})
	return job
}

func TestATraceGoesThroughSlowCallsAReKeyAndACrash(t *testing.T) {
	r := newRecorder()
	d := processortest.New(t, chain(r.newJob(), r.provider), processortest.Options{})
	d.PauseCalls("write")
	state := kgo.RecordHeader{Key: "tracestate", Value: []byte("vendor=1")}
	processortest.SendMessage(d, in, message{Key: "k", Value: "v", Headers: append(traceparent(1, true), state)})
	d.Crash()
	d.ResumeCalls("write")
	const first, second = "producer > process in", "producer > process in > process moved"
	r.require(t, first, first+" > call read", first+" > call read > own", second, second+" > own",
		second+" > call write", second+" > call write > own", second+" > result write", second+" > result write > own")
	headers := processortest.Read(d, out)[0].Headers
	if cause := r.causeOf(t, headers); cause.Name() != "result write" || len(headers) != 2 || !cmp.Equal(headers[0], state) {
		t.Errorf("the output has the headers %s, of span %s", headers, cause.Name())
	}
}

func TestUnderCrashesEachCallCommitsOnceAndEverySpanEnds(t *testing.T) {
	dropped := 0
	for seed := range uint64(10) {
		r := newRecorder()
		d := processortest.New(t, chain(r.newJob(), r.provider), processortest.Options{Seed: seed + 1})
		d.Pause()
		for n := range 20 {
			processortest.SendMessage(d, in, message{Key: fmt.Sprint(n % 3), Value: fmt.Sprint(n), Headers: traceparent(n, true)})
		}
		d.Resume()
		d.End()
		outcomes := map[string]int{}
		for _, s := range r.Ended() {
			if s.Name() != "commit" {
				outcomes[attributeOf(s, "lockstep.outcome")]++
			}
		}
		dropped += outcomes["dropped"]
		results := processortest.Read(d, out)
		if outcomes["committed"] != 3*20 || len(results) != 20 || len(r.Started()) != len(r.Ended()) {
			t.Errorf("seed %d: %d results, the outcomes %v, and %d of %d spans ended", seed+1, len(results), outcomes, len(r.Ended()), len(r.Started()))
		}
		for _, result := range results {
			var n int
			_, _ = fmt.Sscan(result.Value, &n)
			cause := r.causeOf(t, result.Headers)
			if path := r.path(cause); cause.SpanContext().TraceID().String() != traceID(n) || strings.Contains(path, "(") {
				t.Errorf("seed %d: result %d is of %s in trace %s", seed+1, n, path, cause.SpanContext().TraceID())
			}
		}
	}
	if dropped == 0 {
		t.Error("no crash lost any work")
	}
}

func TestAReleaseMayAddOrRemoveTracingWhileRequestsWait(t *testing.T) {
	r := newRecorder()
	d := processortest.New(t, chain(processor.NewJob("traced"), r.provider), processortest.Options{})
	d.PauseCalls("write")
	processortest.Send(d, in, "k", "a")
	d.Deploy(chain(r.newJob(), r.provider))
	processortest.Send(d, in, "k", "b")
	d.Deploy(chain(processor.NewJob("traced"), r.provider))
	d.End()
	if got := processortest.Values(d, out); len(got) != 2 || got[0]+got[1] != "ab" && got[0]+got[1] != "ba" {
		t.Errorf("the results are %q", got)
	}
}

func TestRetriesDeadLettersAndRedrives(t *testing.T) {
	r, cured := newRecorder(), false
	job := r.newJob()
	processor.From(job, in).Handle(func(ctx context.Context, _ *processor.Tx, _ record) error {
		if cured {
			return nil
		}
		return processor.RetryUpTo(2, errors.New("down\xff"))
	})
	d := processortest.New(t, job, processortest.Options{})
	processortest.SendMessage(d, in, message{Headers: traceparent(1, true)})
	d.Advance(time.Minute)
	cured = true
	d.Redrive()
	r.require(t, "producer > process in (undone)", "producer > process in (dead letter: gave up after try 2: down\uFFFD)", "producer > process in")
}

func TestTimersBeginATraceAndAViewsChangesContinueOne(t *testing.T) {
	r := newRecorder()
	job := r.newJob()
	records := processor.From(job, in)
	seen := processor.NewTable(job, "seen", codec.String, codec.String).TTL(processor.WallClock, time.Second)
	alarm := processor.NewTimer(job, "alarm", codec.String, processor.WallClock, func(context.Context, *processor.Tx, string, time.Time) error { return nil })
	records.Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		seen.Put(tx, r.Key, r.Value)
		alarm.Set(tx, r.Key, tx.Now().Add(time.Second))
		alarm.Set(tx, r.Key, tx.Now().Add(2*time.Second))
		return nil
	})
	processor.AsView(records, "rows", codec.String).Changes().
		Handle(func(context.Context, *processor.Tx, processor.Record[string, processor.Change[string]]) error {
			return nil
		})
	d := processortest.New(t, job, processortest.Options{})
	processortest.SendMessage(d, in, message{Key: "k", Headers: traceparent(1, true)})
	d.Advance(time.Minute)
	r.require(t, "producer > process in", "producer > process in > fire rows", "fire alarm")
}

func TestABatchLinksToItsSampledRecords(t *testing.T) {
	r := newRecorder()
	job := r.newJob()
	processor.MapAsyncBatch(processor.From(job, in), "read", processor.Calls{}, processor.Batch{Size: 3, Wait: time.Hour},
		func(_ context.Context, records []record) ([]string, error) { return make([]string, len(records)), nil }).To(out)
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	d.Pause()
	for n := range 3 {
		processortest.SendMessage(d, in, message{Key: fmt.Sprint(n), Headers: traceparent(n, n > 0)})
	}
	d.Resume()
	r.require(t, "producer > process in", "producer > process in", "producer > process in > call read")
	if links := r.Ended()[0].Links(); len(links) != 2 {
		t.Errorf("the batch links to %v", links)
	}
	unsampled := string(processortest.Read(d, out)[0].Headers[0].Value)
	if !strings.HasPrefix(unsampled, "00-"+traceID(0)) || !strings.HasSuffix(unsampled, "-00") {
		t.Errorf("a trace that is not sampled goes on as %s", unsampled)
	}
}

func TestHeadersThatAreNotTheRecordsTrace(t *testing.T) {
	r := newRecorder()
	job := r.newJob()
	processor.From(job, in).Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		out.Send(tx, message{Headers: r.Headers})
		out.Send(tx, message{Headers: traceparent(2, true)})
		out.Emit(tx, "", strings.Repeat("x", 1048588-100-20))
		return nil
	})
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	processortest.SendMessage(d, in, message{Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte("junk")}, {Key: "mine"}}})
	r.require(t, "process in")
	got := processortest.Read(d, out)
	if r.causeOf(t, got[0].Headers); got[0].Headers[0].Key != "mine" || !cmp.Equal(got[1].Headers, traceparent(2, true)) || got[2].Headers != nil {
		t.Errorf("the outputs have the headers %s, %s and %s", got[0].Headers, got[1].Headers, got[2].Headers)
	}
}

func TestACallLinksToItsCommitAndHasItsOutcome(t *testing.T) {
	t.Parallel()
	c, r := kafkatest.Start(t), newRecorder()
	input, output, job := c.Topic("in", 1), c.Topic("out", 1), r.newJob()
	link := c.Proxy()
	processor.From(job, processor.NewTopic(input, codec.String, codec.String)).Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		processor.NewTopic(output, codec.String, codec.String).Emit(tx, r.Key, r.Value)
		return nil
	})
	config := processor.Config{Brokers: link.Brokers(), Job: c.Name("traced"), StateDir: t.TempDir(), HTTP: "off", UntilEnd: true, Logger: slog.New(slog.DiscardHandler)}
	if err := job.Run(c.Context(), config); err != nil {
		t.Fatal(err)
	}
	// The task's first commit is behind it, so the next holds the record.
	c.Produce(input, kafkatest.Record("k", "v"))
	link.Inject(proxy.Rule{Key: kmsg.Produce, Action: proxy.Fail(kerr.InvalidRecord)})
	if err := job.Run(c.Context(), config); err != nil {
		t.Fatal(err)
	}
	var outcomes []string
	for _, s := range r.Ended() {
		if s.Name() != "commit" && len(s.Links()) > 0 {
			commit := r.find(s.Links()[0].SpanContext.SpanID())
			outcomes = append(outcomes, fmt.Sprint(attributeOf(s, "lockstep.outcome"), " ", attributeOf(commit, "lockstep.outcome"), " ", commit.Status().Code))
			if s.EndTime().After(commit.StartTime()) {
				t.Error("the call's span lasts into its commit")
			}
		}
	}
	if want := []string{"aborted aborted Error", "committed committed Unset"}; !slices.Equal(outcomes, want) {
		t.Errorf("the outcomes are %q", outcomes)
	}
	if path := r.path(r.causeOf(t, c.Read(output)[0].Headers)); path != "process "+input {
		t.Errorf("the output is of %s", path)
	}
}
