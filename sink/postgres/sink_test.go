package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

type record = processor.Record[string, string]

// rig is a sink that inserts each value into a table without a unique key.
type rig struct {
	*kafkatest.Cluster
	*pgtest.Database
	t          *testing.T
	topic      string
	config     processor.Config
	statements func(record) ([]Statement, error)
	log        kafkatest.LogBuffer
}

func (r *rig) awaitLog(words string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, kafkatest.Timeout, func() error {
		if log := r.log.String(); !strings.Contains(log, words) {
			return fmt.Errorf("the log lacks %q:\n%s", words, log)
		}
		return nil
	})
}

func insertValue(r record) ([]Statement, error) {
	return []Statement{Insert(`odd "name"`, Row{"it's": r.Value})}, nil
}

func TestOnPostgreSQL(t *testing.T) {
	server := pgtest.Start(t)
	for name, test := range map[string]func(*rig){
		"only committed records land, once, as text":   landsCommittedRecords,
		"a bad record stops the sink or is set aside":  handlesBadRecords,
		"a passing failure is retried":                 retriesPassingFailures,
		"a stale writer writes nothing":                fencesAStaleWriter,
		"a writer frozen in a transaction is ended":    endsAFrozenTransaction,
		"lost input and a re-created topic are named":  refusesToReset,
		"workers share partitions, new ones too":       sharesPartitions,
		"a mistake in the settings is named, in brief": namesMistakes,
		"a restored dump catches up without new input": catchesUpAfterARestore,
		"sessions that are read-only are replaced":     replacesReadOnlySessions,
		"a pooler may swap sessions":                   worksBehindPgBouncer,
		"values land exactly, or it is said":           landsValuesExactly,
		"COPY lands values as INSERT does":             copiesValuesExactly,
		"COPY is not used where it would differ":       copiesOnlyIntoPlainTables,
		"a view's rows are upserted and deleted":       landsAView,
		"a column may be widened under the sink":       followsAChangedColumn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := kafkatest.Start(t)
			r := &rig{Cluster: c, Database: server.Database(t), t: t, topic: c.Topic("in", 2), statements: insertValue}
			r.config = processor.Config{Brokers: c.Brokers, Job: c.Name("job"), StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&r.log, nil))}
			t.Cleanup(func() { _, _ = c.Admin.DeleteGroup(context.Background(), r.group()) })
			test(r)
		})
	}
}

func (r *rig) group() string { return r.config.Job + ":postgres:" + r.topic }

func (r *rig) sink() func(context.Context, processor.Config) error {
	opts := Options{URL: r.URL, Setup: `CREATE TABLE IF NOT EXISTS "odd ""name""" ("it's" text CHECK ("it's" <> 'forbidden'))`}
	return Sink(opts, processor.NewTopic(r.topic, codec.String, codec.String), r.statements)
}

func (r *rig) runToEnd() error {
	config, ctx := r.config, r.Context()
	config.UntilEnd = true
	return errors.Join(r.sink()(ctx, config), ctx.Err())
}

// start runs a worker until the function that it returns is called.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	sink, config := r.sink(), r.config
	var worker sync.WaitGroup
	worker.Go(func() {
		if err := sink(ctx, config); err != nil {
			r.t.Errorf("the sink stopped: %v", err)
		}
	})
	stop = func() { cancel(); worker.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) feed(partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kafkatest.Record("k", value))
	}
	r.ProduceTo(r.topic, partition, records...)
}

func (r *rig) holds(want ...string) error {
	if len(r.Query(`SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() AND tablename LIKE 'odd%'`)) == 0 {
		return errors.New("there is no table")
	}
	got := r.Query(`SELECT "it's" FROM "odd ""name"""`)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		return fmt.Errorf("the rows (-want +got):\n%s", diff)
	}
	return nil
}

func (r *rig) await(want ...string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, kafkatest.Timeout, func() error { return r.holds(want...) })
}

// expect runs the sink to its end, and checks all rows.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	if err := errors.Join(r.runToEnd(), r.holds(want...)); err != nil {
		r.t.Fatal(err)
	}
}

// refusal runs the sink, which must stop with one line that has these words.
func (r *rig) refusal(words string) string {
	r.t.Helper()
	message := fmt.Sprint(r.runToEnd())
	if !strings.Contains(message, words) || strings.ContainsAny(message, "\n\x00\x1b") {
		r.t.Fatalf("the sink ended with %q, want one line with %q", message, words)
	}
	return message
}

func landsCommittedRecords(r *rig) {
	want := []string{`'); DROP TABLE lockstep_offsets; --`, `<script>alert("$1")</script>`, "\x1b[2J\\\n", "", "committed"}
	r.feed(1, want[:4]...)
	_, end := r.Begin(r.topic, kafkatest.Record("k", "committed"))
	end(true)
	_, end = r.Begin(r.topic, kafkatest.Record("k", "aborted"))
	end(false)
	r.expect(want...)
	r.expect(want...)

	ends, endsErr := r.Admin.ListEndOffsets(r.Context(), r.topic)
	published, err := r.Admin.FetchOffsets(r.Context(), r.group())
	if err != nil || endsErr != nil {
		r.t.Fatal(err, endsErr)
	}
	ends.Each(func(end kadm.ListedOffset) {
		if o, _ := published.Lookup(r.topic, end.Partition); o.At != end.Offset {
			r.t.Errorf("the group shows offset %d in partition %d, which ends at %d", o.At, end.Partition, end.Offset)
		}
	})
}

func handlesBadRecords(r *rig) {
	r.statements = func(rec record) ([]Statement, error) {
		first, _ := insertValue(record{Value: "before " + strings.ToValidUTF8(strings.ReplaceAll(rec.Value, "\x00", ""), "")})
		second, _ := insertValue(rec)
		switch rec.Value {
		case "rejected":
			return nil, processor.Reject(errors.New("no\x00\n"))
		case "panic":
			panic("at \x1b once")
		case "unencodable":
			second = []Statement{Insert(`odd "name"`, Row{"it's": make(chan int)})}
		case "unnamed":
			second = []Statement{Insert("t", Row{"a\x00": 1})}
		}
		return append(first, second...), nil
	}
	r.feed(0, "a", "rejected")
	r.ProduceTo(r.topic, 0, &kgo.Record{Value: []byte("nul\x00"), Headers: []kgo.RecordHeader{{Key: "h\x00", Value: []byte("v")}}})
	r.feed(0, "b", "\xff", "forbidden", "panic", "unencodable", "unnamed", "c")
	r.refusal("offset 2 of " + r.topic + "[0]")
	if err := r.holds("before a", "a"); err != nil {
		r.t.Fatal(err)
	}
	r.config.DeadLetterErrors = true
	r.expect("before a", "a", "before b", "b", "before c", "c")
	// Among good records, a bad one is first met in a whole batch.
	for _, bad := range []string{"forbidden", "unencodable"} {
		r.feed(0, bad)
		r.expect("before a", "a", "before b", "b", "before c", "c")
	}
	got := r.Query(`SELECT concat_ws(' ', encode(value, 'escape'), encode(header_keys[1], 'escape')) FROM lockstep_dead_letters ORDER BY record_offset`)
	if want := []string{"rejected", `nul\000 h\000`, `\377`, "forbidden", "panic", "unencodable", "unnamed", "forbidden", "unencodable"}; !slices.Equal(got, want) {
		r.t.Errorf("the dead letters are %q, want %q", got, want)
	}

	// A statement that is wrong in itself is no record's fault.
	r.statements = func(record) ([]Statement, error) { return []Statement{SQL("INSERT INTO missing VALUES (1)")}, nil }
	r.feed(0, "d")
	r.refusal(`"missing" does not exist`)
}

func retriesPassingFailures(r *rig) {
	var calls atomic.Int32
	r.statements = func(rec record) ([]Statement, error) {
		if rec.Value == "b" {
			switch calls.Add(1) {
			case 1:
				return nil, codec.Unavailable(errors.New("no registry"))
			case 2:
				return nil, processor.Retry(nil)
			case 3:
				return []Statement{SQL("SELECT pg_terminate_backend(pg_backend_pid())")}, nil
			}
		}
		return insertValue(rec)
	}
	r.config.DeadLetterErrors = true
	r.feed(0, "a", "b", "c")
	r.expect("a", "b", "c")
}

// rival lands a partition's first values as a worker that the group does not know, as one that has lost its membership would be.
func (r *rig) rival(values ...string) error {
	ctx := r.Context()
	topic, err := topics.Await(ctx, r.Client, r.topic)
	if err != nil {
		return err
	}
	d, err := openDatabase(r.URL, r.config.Job, r.topic, runner.Env{Log: r.config.Logger})
	if err != nil {
		return err
	}
	defer d.pool.Close()
	b := batch{Partition: runner.Partition{Topic: r.topic, Token: uuid.New()}, Next: int64(len(values))}
	for _, value := range values {
		statements, _ := insertValue(record{Value: value})
		b.Items = append(b.Items, item{Value: statements})
	}
	if _, err := d.claim(ctx, b.Partition, runner.Position{TopicID: topic.ID}); err != nil {
		return err
	}
	return d.write(ctx, b)
}

func fencesAStaleWriter(r *rig) {
	frozen, thaw := make(chan struct{}), make(chan struct{})
	freeze := sync.OnceFunc(func() { close(frozen); <-thaw })
	r.statements = func(rec record) ([]Statement, error) {
		freeze()
		return insertValue(rec)
	}
	r.feed(0, "a", "b")
	r.start()
	kafkatest.Receive(r.t, "the first record", frozen)
	err := r.rival("a", "b")
	if close(thaw); err != nil {
		r.t.Fatal(err)
	}
	r.feed(0, "c")
	r.await("a", "b", "c")
}

func endsAFrozenTransaction(r *rig) {
	r.feed(0, "a")
	r.expect("a")
	r.URL += "&application_name=lockstep"
	frozen := r.Connect()
	if _, err := frozen.Exec(r.Context(), `BEGIN; UPDATE lockstep_offsets SET next_offset = 2 WHERE partition = 0; INSERT INTO "odd ""name""" VALUES ('b')`); err != nil {
		r.t.Fatal(err)
	}
	r.feed(0, "b")
	r.expect("a", "b")
	if _, err := frozen.Exec(r.Context(), "COMMIT"); err == nil {
		r.t.Error("the frozen transaction committed")
	}
}

func refusesToReset(r *rig) {
	remedy := func(words string) {
		r.t.Helper()
		r.Query(regexp.MustCompile("`(.+)`").FindStringSubmatch(r.refusal(words))[1])
	}
	r.feed(0, "a")
	r.expect("a")
	r.feed(0, "lost", "b")
	if _, err := r.Admin.DeleteRecords(r.Context(), kadm.OffsetsList{{Topic: r.topic, At: 2}}.Offsets()); err != nil {
		r.t.Fatal(err)
	}
	remedy("offsets 1 to 1")
	r.expect("a", "b")

	r.Query("UPDATE lockstep_offsets SET next_offset = 9 WHERE partition = 0")
	remedy("it now ends at 3")
	r.DeleteTopic(r.topic)
	r.refusal("does not exist")
	r.CreateTopic(r.topic, 2)
	r.feed(0, "c", "d", "e", "f")
	remedy("deleted or re-created")
	r.expect("a", "b", "c", "d", "e", "f")

	r.Query("UPDATE lockstep_offsets SET version = 2")
	r.refusal("holds version 2")
}

func sharesPartitions(r *rig) {
	var landed [2]atomic.Int32
	var stops []func()
	for i := range landed {
		r.statements = func(rec record) ([]Statement, error) {
			landed[i].Add(1)
			return insertValue(rec)
		}
		stops = append(stops, r.start())
	}
	var want []string
	feed := func(partitions ...int32) {
		for _, partition := range partitions {
			want = append(want, fmt.Sprint(len(want)))
			r.feed(partition, want[len(want)-1])
		}
	}
	kafkatest.Eventually(r.t, kafkatest.Timeout, func() error {
		if feed(0, 1); landed[0].Load() == 0 || landed[1].Load() == 0 {
			return errors.New("a worker is idle")
		}
		return nil
	})
	stops[0]()
	if _, err := r.Admin.UpdatePartitions(r.Context(), 3, r.topic); err != nil {
		r.t.Fatal(err)
	}
	kafkatest.Eventually(r.t, kafkatest.Timeout, func() error {
		_, err := topics.Offset(r.Context(), r.Client, r.topic, 2, topics.HighWatermark)
		return err
	})
	feed(0, 1, 2)
	r.await(want...)
}

func namesMistakes(r *rig) {
	r.URL = strings.Replace(r.URL, "@", "secret@", 1)
	if message := r.refusal("password authentication failed"); strings.Contains(message, "secret") {
		r.t.Errorf("the password shows in %q", message)
	}
	r.URL = "postgres://user:secret@[127.0.0.1"
	if message := r.refusal("cannot be parsed"); strings.Contains(message, "secret") {
		r.t.Errorf("the password shows in %q", message)
	}
	r.config.Job = "it's"
	r.refusal("sink name")
}
