package sink_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/pgtest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink"
)

type record = processor.Record[string, string]

// A rig is one sink of notes, on one partition.
type rig struct {
	*kafkatest.Cluster
	t       *testing.T
	name    string
	topic   *processor.Topic[string, string]
	config  processor.Config
	mishaps *mishaps
	sink    func(context.Context, processor.Config) error
	read    func() ([]string, error)
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	c := kafkatest.Start(t)
	return &rig{
		Cluster: c, t: t, name: c.Name("notes"), topic: processor.NewTopic(c.Topic("in", 1), codec.String, codec.String), mishaps: &mishaps{},
		config: processor.Config{Brokers: c.Brokers, StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))},
	}
}

func (r *rig) toDatabase(opts sink.DatabaseOptions) *memory {
	m := newMemory()
	opts.Name = r.name
	r.sink, r.read = sink.ToDatabase(opts, r.topic, failingDatabase{m, r.mishaps}), m.read
	return m
}

func (r *rig) toStore() folder {
	f := folder(r.t.TempDir())
	r.sink, r.read = sink.ToStore(sink.StoreOptions{Name: r.name, MaxAge: time.Millisecond}, r.topic, failingStore{f, r.mishaps}), f.read
	return f
}

func forBothKinds(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("database", func(t *testing.T) { r := newRig(t); r.toDatabase(sink.DatabaseOptions{}); test(r) })
	t.Run("store", func(t *testing.T) { r := newRig(t); r.toStore(); test(r) })
}

// feed sends notes, each under its first letter.
func (r *rig) feed(notes ...string) {
	var records []*kgo.Record
	for _, note := range notes {
		records = append(records, kafkatest.Record(note[:1], note))
	}
	r.Produce(r.topic.Name(), records...)
}

func (r *rig) runToEnd() error {
	config, ctx := r.config, r.Context()
	config.UntilEnd = true
	return errors.Join(r.sink(ctx, config), ctx.Err())
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		if err := r.sink(ctx, r.config); err != nil {
			r.t.Errorf("the sink stopped: %v", err)
		}
	})
	r.t.Cleanup(func() { cancel(); worker.Wait() })
}

func (r *rig) holds(want ...string) error {
	got, err := r.read()
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("the notes are %q, want %q", got, want)
	}
	return err
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	r.must(errors.Join(r.runToEnd(), r.holds(want...)))
}

func (r *rig) await(want ...string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, kafkatest.Timeout, func() error { return r.holds(want...) })
}

func (r *rig) expectRefusal(words string) {
	r.t.Helper()
	if err := r.runToEnd(); !strings.Contains(fmt.Sprint(err), words) {
		r.t.Fatalf("the sink ended with %v, want %q", err, words)
	}
}

func (r *rig) job() *repair.Job {
	job, err := repair.Open(r.NewClient(), r.name)
	r.must(err)
	r.t.Cleanup(job.Close)
	return job
}

// mend sends a dead letter back with another value.
func (r *rig) mend(letter int64, note string) {
	r.t.Helper()
	_, err := r.job().Redrive(r.Context(), repair.RedriveOptions{
		Only: repair.Selection{IDs: []repair.LetterID{{Offset: letter}}},
		Mend: func(*repair.DeadLetter) ([]byte, []kgo.RecordHeader, error) { return []byte(note), nil, nil },
	})
	r.must(err)
}

func (r *rig) letters() (offsets []int64) {
	for _, letter := range r.Read(r.name + "-dlq") {
		offsets = append(offsets, letter.Offset)
	}
	return offsets
}

func TestEachRecordLandsOrIsSetAsideOnceWhicheverCallFails(t *testing.T) {
	forBothKinds(t, func(r *rig) {
		r.mishaps.calls, r.mishaps.err = map[string]int{}, errors.New("it is down")
		r.config.DeadLetterErrors = true
		r.start()
		var want []string
		for _, note := range []string{"a", "b", "c"} {
			r.feed(note+"\n", note)
			want = append(want, note)
			r.await(want...)
		}
		if got := r.Values(r.name + "-dlq"); !slices.Equal(got, []string{"a\n", "b\n", "c\n"}) {
			r.t.Errorf("the dead letters are %q", got)
		}
	})
}

func TestAnErrorThatNeedsAnOperatorStopsTheSink(t *testing.T) {
	forBothKinds(t, func(r *rig) {
		r.mishaps.calls, r.mishaps.err = map[string]int{}, sink.Stop(errors.New("wrong password"))
		r.feed("a")
		r.expectRefusal("wrong password")
		r.mishaps.calls = nil
		r.expect("a")
	})
}

func TestABadRecordStopsTheSinkOrIsSetAsideAndSentBack(t *testing.T) {
	forBothKinds(t, func(r *rig) {
		r.feed("a", "b\n", "c\n", "d")
		r.expectRefusal("offset 1 of " + r.topic.Name() + "[0]: a note must be one line")
		r.must(r.holds("a"))
		r.config.DeadLetterErrors = true
		r.expect("a", "d")
		letters := r.letters()
		r.mend(letters[0], "b")
		r.expect("a", "d", "b")
		r.start()
		r.mend(letters[1], "c")
		r.await("a", "d", "b", "c")
	})
}

func TestALetterDoesNotUndoALaterRecordOfItsKey(t *testing.T) {
	r := newRig(t)
	r.toDatabase(sink.DatabaseOptions{LatestByKey: true})
	r.config.DeadLetterErrors = true
	r.feed("a1\n", "b1\n", "a2")
	r.expect("a2")
	letters := r.letters()
	r.mend(letters[0], "a1")
	r.mend(letters[1], "b1")
	r.expect("a2", "b1")
}

func TestARestoredDatabaseCatchesUpWithoutNewLetters(t *testing.T) {
	r := newRig(t)
	m := r.toDatabase(sink.DatabaseOptions{})
	r.config.DeadLetterErrors = true
	r.feed("a", "b\n", "c")
	r.expect("a", "c")
	r.mend(r.letters()[0], "b")
	r.expect("a", "c", "b")
	m.notes, m.positions = nil, map[string]sink.Position{}
	r.must(r.runToEnd())
	slices.Sort(m.notes)
	r.must(r.holds("a", "b", "c"))
	if letters := r.letters(); len(letters) != 1 {
		t.Errorf("there are %d dead letters", len(letters))
	}
}

func TestAStoreStopsAtLostInputUntilAResetAcceptsIt(t *testing.T) {
	r := newRig(t)
	r.toStore()
	r.feed("a")
	r.expect("a")
	r.feed("lost", "b")
	_, err := r.Admin.DeleteRecords(r.Context(), kadm.OffsetsList{{Topic: r.topic.Name(), At: 2}}.Offsets())
	r.must(err)
	r.expectRefusal("lockstep reset " + r.name + " --accept-gap")
	r.must(r.job().Reset(r.Context(), repair.Request{To: repair.AcceptGap()}, func(repair.Plan) {}))
	r.expect("a", "b")
}

func TestAResetDoesNotPretendToMoveADatabase(t *testing.T) {
	r := newRig(t)
	r.toDatabase(sink.DatabaseOptions{})
	r.config.DeadLetterErrors = true
	start, err := repair.ParseTarget("start")
	r.must(err)
	r.feed("a", "b\n")
	r.expect("a")
	if _, err := r.job().PlanReset(r.Context(), repair.Request{To: start}); !strings.Contains(fmt.Sprint(err), "change them there") {
		t.Errorf("the reset answers %v", err)
	}
}

func TestAStoreOutlivesItsGroup(t *testing.T) {
	r := newRig(t)
	r.toStore()
	r.feed("a")
	r.expect("a")
	_, err := r.Admin.DeleteGroup(r.Context(), r.name)
	r.must(err)
	r.feed("b")
	r.expect("a", "b")
}

func TestTheExampleOfADatabaseLandsOnceAndFences(t *testing.T) {
	r := newRig(t)
	database := pgtest.Start(t).Database(t)
	db, err := sql.Open("pgx", database.URL)
	r.must(err)
	defer db.Close()
	_, err = db.Exec(createTables)
	r.must(err)
	r.sink = sink.ToDatabase(sink.DatabaseOptions{Name: r.name}, r.topic, tables{db})
	r.read = func() ([]string, error) { return database.Query("SELECT note FROM notes ORDER BY note"), nil }
	r.feed("a", "b")
	r.expect("a", "b")
	stale := sink.Partition{ID: r.name + "/" + r.topic.Name() + "/0", Token: "stale"}
	if (tables{db}).Write(t.Context(), sink.Batch[string, string]{Partition: stale, From: 2, Next: 3, Records: []record{{Value: "c"}}}) == nil {
		t.Error("a writer without the token committed")
	}
	r.expect("a", "b")
}
