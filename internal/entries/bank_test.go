package entries_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/entries"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type (
	account struct {
		Cents int64 `json:"cents"`
	}
	payment  = processor.Record[string, account]
	payments = processor.Stream[string, account]
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

// bank is a job on a cluster. Each payment adds to the table "accounts", and emits the balance.
type bank struct {
	*kafkatest.Cluster
	t                            *testing.T
	job, input, output, stateDir string
	// more declares further steps.
	more   func(job *processor.Job, in *payments, out *processor.Topic[string, string])
	memory int64
	seen   map[[2]int64]bool // the outputs that run has returned
}

func newBank(t *testing.T, partitions int) *bank {
	t.Parallel()
	c := kafkatest.Start(t)
	return &bank{
		Cluster: c, t: t, job: c.Name("bank"), input: c.Topic("payments", partitions), output: c.Topic("balances", 1),
		stateDir: t.TempDir(), memory: 32 << 20, seen: map[[2]int64]bool{},
	}
}

func (b *bank) build() *processor.Job {
	job, out := processor.NewJob("bank"), processor.NewTopic(b.output, codec.String, codec.String)
	job.Writes(out)
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[account]())
	in := processor.From(job, processor.NewTopic(b.input, codec.String, codec.JSON[account]()))
	in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
		a, _ := accounts.Get(tx, r.Key)
		a.Cents += r.Value.Cents
		accounts.Put(tx, r.Key, a)
		out.Emit(tx, r.Key, fmt.Sprint(r.Key, "=", a.Cents))
		return nil
	})
	if b.more != nil {
		b.more(job, in, out)
	}
	return job
}

// pay sends a cent to each account, so long after noon.
func (b *bank) pay(after time.Duration, accounts ...string) {
	var records []*kgo.Record
	for _, key := range accounts {
		records = append(records, &kgo.Record{Key: []byte(key), Value: []byte(`{"cents":1}`), Timestamp: noon.Add(after)})
	}
	b.Produce(b.input, records...)
}

func named(prefix string, count int) (names []string) {
	for n := range count {
		names = append(names, fmt.Sprintf("%s%02d", prefix, n))
	}
	return names
}

func (b *bank) config() processor.Config {
	return processor.Config{Brokers: b.Brokers, Job: b.job, StateDir: b.stateDir, HTTP: "off", Logger: slog.New(slog.DiscardHandler)}
}

// run runs the job to the end of its input, and returns its new outputs, sorted.
func (b *bank) run() (outputs []string) {
	b.t.Helper()
	config := b.config()
	config.UntilEnd = true
	if err := b.build().Run(b.Context(), config); err != nil {
		b.t.Fatal(err)
	}
	for _, r := range b.Read(b.output) {
		if at := [2]int64{int64(r.Partition), r.Offset}; !b.seen[at] {
			b.seen[at], outputs = true, append(outputs, string(r.Value))
		}
	}
	slices.Sort(outputs)
	return outputs
}

// start runs a worker until the function that it returns is called.
func (b *bank) start() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	go func() { done <- b.build().Run(ctx, b.config()) }()
	return func() {
		cancel()
		if err := kafkatest.Receive(b.t, "the worker's end", done); err != nil {
			b.t.Error(err)
		}
	}
}

// result is what a command has printed, and its error.
type result struct {
	t   *testing.T
	out string
	err error
}

func (b *bank) command(run func(context.Context, *operate.Job) error) result {
	b.t.Helper()
	plan, err := b.build().Stage(graph.MainStage).(graph.Holder).Builder().Build()
	if err != nil {
		b.t.Fatal(err)
	}
	var out strings.Builder
	config := worker.Config{Brokers: b.Brokers, Job: b.job, StateDir: b.stateDir, Memory: b.memory, SessionTimeout: time.Second, Logger: b.config().Logger}
	job, err := operate.Open(plan, config, &out)
	if err != nil {
		b.t.Fatal(err)
	}
	defer job.Close()
	err = run(b.Context(), job)
	return result{b.t, out.String(), err}
}

func (b *bank) dump(table string) result {
	return b.command(func(ctx context.Context, job *operate.Job) error { return entries.Dump(ctx, job, table) })
}

func (b *bank) get(table, key string) result {
	return b.command(func(ctx context.Context, job *operate.Job) error { return entries.Get(ctx, job, table, key) })
}

func (b *bank) put(to entries.Target, key, value string) result {
	return b.command(func(ctx context.Context, job *operate.Job) error { return entries.Put(ctx, job, to, key, value) })
}

func (b *bank) delete(from entries.Target, key string) result {
	return b.command(func(ctx context.Context, job *operate.Job) error { return entries.Delete(ctx, job, from, key) })
}

func (b *bank) load(into entries.Target, lines ...string) result {
	file := kafkatest.File(b.t, strings.Join(lines, "\n"))
	return b.command(func(ctx context.Context, job *operate.Job) error { return entries.Load(ctx, job, into, file) })
}

func execute(table string) entries.Target { return entries.Target{Table: table, Execute: true} }

// is requires success with exactly these lines.
func (r result) is(lines ...string) {
	r.t.Helper()
	if want := strings.Join(lines, "\n"); r.err != nil || strings.TrimSuffix(r.out, "\n") != want {
		r.t.Errorf("it printed, with the error %v:\n%s\nwant:\n%s", r.err, r.out, want)
	}
}

// says requires success, and returns all that was printed.
func (r result) says(part string) string {
	r.t.Helper()
	if r.err != nil || !strings.Contains(r.out, part) {
		r.t.Errorf("it printed, with the error %v:\n%s\nwant in it: %s", r.err, r.out, part)
	}
	return r.out
}

// refuses requires an error of one line, and no output.
func (r result) refuses(part string) {
	r.t.Helper()
	if message := fmt.Sprint(r.err); !strings.Contains(message, part) || strings.Contains(message, "\n") || r.out != "" {
		r.t.Errorf("it printed %q with the error: %v\nwant in that: %s", r.out, r.err, part)
	}
}

func (b *bank) runGives(want ...string) {
	b.t.Helper()
	if got := b.run(); !slices.Equal(got, want) {
		b.t.Errorf("the job emitted %q, want %q", got, want)
	}
}

// unchanged returns a function that requires the changelog to be as it is now.
func (b *bank) unchanged() func() {
	before := len(b.Read(b.job + "-main-changelog"))
	return func() {
		b.t.Helper()
		if now := len(b.Read(b.job + "-main-changelog")); now != before {
			b.t.Errorf("the changelog had %d records, and has %d", before, now)
		}
	}
}
