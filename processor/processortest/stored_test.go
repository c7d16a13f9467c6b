package processortest

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of a new format version")

// A released fixture never changes.
const (
	version1 = "testdata/topics-v1.jsonl"
	version2 = "testdata/topics-v2.jsonl"
)

type note = processor.Record[string, string]

var (
	notes  = processor.NewTopic("notes", codec.String, codec.String)
	labels = processor.NewTopic("labels", codec.String, codec.String)
	shown  = processor.NewTopic("shown", codec.String, codec.String)
)

func show[V any](what string, s *processor.Stream[string, V]) {
	s.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, V]) error {
		shown.Emit(tx, "", fmt.Sprint(what, " ", r.Key, " ", r.Value))
		return nil
	})
}

// everyKindOfState must keep its names and shapes, since the fixture was written by it.
func everyKindOfState() *processor.Job {
	job := processor.NewJob("stored")
	from := processor.From(job, notes).Disorder(time.Minute)
	fresh := processor.Distinct(from, "seen", time.Hour, func(r note) string { return r.Value })
	keyed := processor.Rekey(fresh, "keyed", codec.String, codec.String, func(r note) string { return r.Key })
	stage := keyed.Stage()

	concat := processor.Fold[string, string, string]{
		Codec: codec.String, Add: func(a string, r note) string { return a + r.Value }, Merge: func(a, b string) string { return a + b },
	}
	for name, windows := range map[string]processor.Windows{"hopping": processor.Hopping(time.Hour, 30*time.Minute), "sessions": processor.Sessions(time.Hour)} {
		closed, _ := processor.Aggregate(keyed, name, windows, concat)
		show(name, closed)
	}
	upper, lower := keyed.Branch(func(r note) bool { return r.Value == strings.ToUpper(r.Value) })
	pairs, _ := processor.JoinStreams(upper, lower, "pairs", processor.Match[string, string]{Kind: processor.Outer, Within: time.Hour, Left: codec.String, Right: codec.String})
	show("pair", pairs)
	show("label", processor.Join(keyed, processor.AsLookup(processor.From(stage, labels), "labels"), processor.Left))

	all := processor.NewTable(stage, "all", codec.String, codec.String)
	timer := processor.NewTimer(stage, "timer", codec.String, processor.WallClock, func(_ context.Context, tx *processor.Tx, key string, at time.Time) error {
		value, _ := all.Get(tx, key)
		shown.Emit(tx, "", "timer "+key+" "+value+at.UTC().Format(" 15:04:05"))
		return nil
	})
	keyed.Handle(func(_ context.Context, tx *processor.Tx, r note) error {
		old, _ := all.Get(tx, r.Key)
		all.Put(tx, r.Key, old+r.Value)
		if timer.Set(tx, r.Key, r.Timestamp.Add(time.Hour)); r.Value == "!" {
			return processor.Reject(nil)
		}
		return nil
	})
	return job
}

func before(d *Driver) {
	Send(d, labels, "k", "old")
	for _, r := range [][2]string{{"k", "A"}, {"j", "b"}, {"k", "!"}} {
		Send(d, notes, r[0], r[1])
	}
	SendMessage(d, notes, processor.Message[string, string]{Key: "j", Value: "d", Timestamp: d.Now().Add(time.Second)}) // It puts off a timer.
	SendMessage(d, labels, processor.Message[string, string]{Key: "k", Value: "new", Timestamp: d.Now().Add(time.Minute)})
	Read(d, shown)
}

func after(d *Driver) (results []string) {
	Send(d, notes, "k", "A")
	Send(d, notes, "k", "c")
	d.Advance(2 * time.Hour)
	d.End()
	for _, letter := range d.DeadLetters() {
		letter.Value = letter.Value[len(letter.Value)-1:] // The envelope before it differs by version.
		letter.Origin = ""                                // The fixtures have none.
		results = append(results, fmt.Sprintf("dead %q", letter))
	}
	return slices.Sorted(slices.Values(append(results, Values(d, shown)...)))
}

type storedRecord struct {
	Topic      string
	Key, Value []byte
	Headers    []kgo.RecordHeader `json:",omitempty"`
	Timestamp  int64
}

func TestTopicsWrittenInEachFormatVersionOpen(t *testing.T) {
	unbroken := New(t, everyKindOfState(), Options{Partitions: 1})
	before(unbroken)
	dump(unbroken, version2)
	want := after(unbroken)

	for _, fixture := range []string{version1, version2} {
		got := after(load(t, everyKindOfState(), fixture))
		if !slices.Equal(got, want) || !slices.Contains(got, "timer k Ac 01:00:00") || !slices.Contains(got, "timer j bd 01:00:01") || len(got) < 10 {
			t.Errorf("going on from %s gave %q (-unbroken +fixture):\n%s", fixture, got, cmp.Diff(want, got))
		}
	}
}

// Without the second stage's topics, a fixture is that of a job whose re-keyed records are all still under way.
func TestRecordsUnderWayInEachFormatVersionAreRead(t *testing.T) {
	unbroken := New(t, everyKindOfState(), Options{Partitions: 1})
	unbroken.PauseStage("keyed")
	before(unbroken)
	unbroken.ResumeStage("keyed")
	want := after(unbroken)

	for _, fixture := range []string{version1, version2} {
		got := after(load(t, everyKindOfState(), fixture, "stored-keyed-changelog", "stored-dlq"))
		if !slices.Equal(got, want) || !slices.Contains(got, "pair k {A c true true}") || len(got) < 14 {
			t.Errorf("going on from %s gave %q (-unbroken +fixture):\n%s", fixture, got, cmp.Diff(want, got))
		}
	}
}

// load starts a job on a fixture's topics, except those that are named.
func load(t *testing.T, job *processor.Job, fixture string, without ...string) *Driver {
	d := New(t, job, Options{Partitions: 1})
	clear(d.topics)
	file, err := os.Open(fixture)
	d.must(err)
	defer file.Close()
	for lines := json.NewDecoder(file); lines.More(); {
		var r storedRecord
		if d.must(lines.Decode(&r)); !slices.Contains(without, r.Topic) {
			d.topic(r.Topic).append(&kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: time.UnixMilli(r.Timestamp)})
		}
	}
	d.Crash()
	return d
}

// dump writes a fixture that does not exist yet, if the command line asks for that.
func dump(d *Driver, fixture string) {
	if _, err := os.Stat(fixture); err == nil || !*writeFixture {
		return
	}
	file, err := os.Create(fixture)
	d.must(err)
	for _, name := range slices.Sorted(maps.Keys(d.topics)) {
		for _, r := range d.topics[name].logs[0] {
			if name != shown.Name() {
				d.must(json.NewEncoder(file).Encode(storedRecord{name, r.Key, r.Value, r.Headers(), r.Timestamp}))
			}
		}
	}
	d.must(file.Close())
}
