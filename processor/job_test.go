package processor_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func byValue(r text) string { return r.Value }

func TestMistakesAreReportedBeforeTheJobConnects(t *testing.T) {
	for want, declare := range map[string]func(*processor.Job){
		"reads no topic": func(*processor.Job) {},
		`nothing is done with the records of "commands"`: func(job *processor.Job) { processor.From(job, commands) },
		`"commands" is read twice`: func(job *processor.Job) {
			processor.From(job, commands).To(results)
			processor.From(job.Stage("other"), commands).To(results)
		},
		`the name "t" is used twice`: func(job *processor.Job) {
			processor.NewTable(job, "t", codec.String, codec.String)
			processor.Distinct(processor.From(job, commands), "t", time.Hour, nil)
		},
		`state name "a/b"`: func(job *processor.Job) { processor.NewTable(job, "a/b", codec.String, codec.String) },
		"cycle": func(job *processor.Job) {
			processor.Rekey(processor.From(job, commands), "r", codec.String, codec.String, byValue).To(commands)
		},
		"both sides in one stage": func(job *processor.Job) {
			processor.Merge(processor.From(job, left), processor.From(job.Stage("other"), right))
		},
		`stage other has "t" and no input`: func(job *processor.Job) { processor.NewTable(job.Stage("other"), "t", codec.String, codec.String) },
		"Disorder must directly follow From": func(job *processor.Job) {
			processor.From(job, commands).Filter(func(text) bool { return true }).Disorder(time.Second)
		},
		"at least a millisecond": func(job *processor.Job) {
			processor.Aggregate(processor.From(job, left), "w", processor.Tumbling(0), ids)
		},
		"between 1 and 10000 hops": func(job *processor.Job) {
			processor.Aggregate(processor.From(job, left), "w", processor.Hopping(time.Hour, time.Millisecond), ids)
		},
		`"t" is both used and retired`: func(job *processor.Job) {
			processor.NewTable(job, "t", codec.String, codec.String)
			job.Retire("t")
		},
	} {
		job := processor.NewJob("job")
		declare(job)
		expectError(t, job.Run(t.Context(), processor.Config{Brokers: []string{"127.0.0.1:1"}}), want)
	}
}

func TestAWrongConfigIsRefused(t *testing.T) {
	job := processor.NewJob("job")
	processor.From(job, commands).To(results)
	for want, config := range map[string]processor.Config{
		`job name "a/b"`:          {Job: "a/b"},
		"at least 16MiB":          {Memory: 1 << 20},
		"only say how to connect": {Kafka: []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadUncommitted())}},
		"negative":                {SessionTimeout: -1},
	} {
		expectError(t, job.Run(t.Context(), config), want)
	}
}

func TestMarkupInANameStaysTextInMermaid(t *testing.T) {
	job := processor.NewJob("job")
	processor.From(job, processor.NewTopic(`"]<b>`, codec.String, codec.String)).To(results)
	if got := job.Mermaid(); !strings.Contains(got, `step0["from #34;#93;#60;b#62;"]`) || !strings.Contains(got, "step0 --> step1") {
		t.Error(got)
	}
}

// release counts records in each of the named tables, and emits the counts.
func release(inputs []*processor.Topic[string, string], tables []string, change func(*processor.Job)) *processor.Job {
	job := processor.NewJob("job")
	var counters []*processor.Table[string, int64]
	for _, name := range tables {
		counters = append(counters, processor.NewTable(job, name, codec.String, codec.Int64))
	}
	for _, input := range inputs {
		processor.From(job, input).Handle(func(_ context.Context, tx *processor.Tx, r text) error {
			var counts []int64
			for _, counter := range counters {
				n, _ := counter.Get(tx, r.Key)
				counter.Put(tx, r.Key, n+1)
				counts = append(counts, n+1)
			}
			results.Emit(tx, r.Key, fmt.Sprint(counts))
			return nil
		})
	}
	if change != nil {
		change(job)
	}
	return job
}

func TestAReleaseMayAddAndMustSayWhatItDrops(t *testing.T) {
	more := processor.NewTopic("more", codec.String, codec.String)
	one, both := []*processor.Topic[string, string]{commands}, []*processor.Topic[string, string]{commands, more}
	d := processortest.New(t, release(one, []string{"a"}, nil), processortest.Options{Partitions: 1})
	d.Pause()
	for i := range 600 {
		processortest.Send(d, commands, fmt.Sprint(i), "")
	}
	d.Resume()
	processortest.Read(d, results)

	d.Deploy(release(both, []string{"a", "b"}, nil))
	processortest.Send(d, more, "599", "")
	expect(t, d, "[2 1]")

	d.Deploy(release(both, []string{"b"}, nil))
	expectError(t, d.Err(), `job.Retire("a")`)
	d.Deploy(release(one, []string{"a", "b"}, nil))
	expectError(t, d.Err(), `job.Retire("more")`)
	d.Deploy(release(both, []string{"b"}, func(job *processor.Job) {
		processor.NewTable(job, "a", codec.String, codec.Int64).TTL(processor.WallClock, time.Hour)
	}))
	expectError(t, d.Err(), `"a" is stored as "table"`)

	d.Deploy(release(one, []string{"b"}, func(job *processor.Job) { job.Retire("a", "more") }))
	d.Deploy(release(one, []string{"a", "b"}, nil))
	processortest.Send(d, commands, "599", "")
	expect(t, d, "[1 2]")
}

func TestAWindowOfAnotherSizeIsRefused(t *testing.T) {
	sized := func(size time.Duration) *processor.Job {
		job := processor.NewJob("job")
		processor.Aggregate(processor.From(job, left), "w", processor.Tumbling(size), ids)
		return job
	}
	d := processortest.New(t, sized(time.Minute), processortest.Options{})
	d.Deploy(sized(time.Hour))
	expectError(t, d.Err(), "windows of 1m0s", "windows of 1h0m0s")
}
