package parquet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type word struct {
	Text string `parquet:"text"`
}

// words makes a row of each word in a value.
func words(r processor.Record[string, string]) (rows []word, err error) {
	for text := range strings.FieldsSeq(r.Value) {
		rows = append(rows, word{text})
	}
	return rows, nil
}

type rig struct {
	*kafkatest.Cluster
	t      *testing.T
	dir    string
	topic  *processor.Topic[string, string]
	opts   Options[word]
	config processor.Config
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	c, dir := kafkatest.Start(t), filepath.Join(t.TempDir(), "a lake")
	return &rig{
		Cluster: c, t: t, dir: dir, topic: processor.NewTopic(c.Topic("in", 2), codec.String, codec.String),
		opts:   Options[word]{URL: "file://" + dir, Name: c.Name("lake")},
		config: processor.Config{Brokers: c.Brokers, StateDir: t.TempDir(), UntilEnd: true, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))},
	}
}

func (r *rig) feed(values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kafkatest.Record("k", value))
	}
	r.ProduceTo(r.topic.Name(), 0, records...)
}

func (r *rig) runToEnd() error {
	ctx := r.Context()
	return errors.Join(Sink(r.opts, r.topic, words)(ctx, r.config), ctx.Err())
}

// readAll returns each row under a folder as FOLDER/TEXT, in the order of the files' names.
func readAll(dir string) (rows []string, files int, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, extension) {
			return err
		}
		read, err := parquet.ReadFile[word](filepath.Join(dir, path))
		for _, w := range read {
			rows = append(rows, path[:strings.LastIndex(path, "/")+1]+w.Text)
		}
		files++
		return err
	})
	return rows, files, err
}

func (r *rig) holds(want ...string) error {
	got, _, err := readAll(r.dir)
	if diff := cmp.Diff(want, got); err == nil && diff != "" {
		return fmt.Errorf("the rows (-want +got):\n%.2000s", diff)
	}
	return err
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	if err := errors.Join(r.runToEnd(), r.holds(want...)); err != nil {
		r.t.Fatal(err)
	}
}

func requireError(t *testing.T, err error, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func TestCommittedRecordsLandOnceAndFilesRollBySize(t *testing.T) {
	r := newRig(t)
	r.opts.MaxBytes = 10
	r.feed("a b", "", "c", "d", "e")
	_, end := r.Begin(r.topic.Name(), kafkatest.Record("k", "aborted"))
	end(false)
	r.expect("a", "b", "c", "d", "e")
	r.expect("a", "b", "c", "d", "e")
	if _, files, _ := readAll(r.dir); files != 3 {
		t.Errorf("there are %d files, want 3", files)
	}
}

func TestFilesRollByAge(t *testing.T) {
	r := newRig(t)
	r.opts.MaxAge, r.config.UntilEnd = 20*time.Millisecond, false
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	worker.Go(func() {
		if err := Sink(r.opts, r.topic, words)(ctx, r.config); err != nil {
			t.Error(err)
		}
	})
	r.feed("a")
	kafkatest.Eventually(t, kafkatest.Timeout/2, func() error { return r.holds("a") })
}

func TestRowsGoIntoFoldersByDateAndFunction(t *testing.T) {
	r := newRig(t)
	r.opts.ByDate, r.opts.Folders = true, func(w word) []string { return []string{w.Text} }
	midnight := time.Now().UTC().Truncate(24 * time.Hour)
	before, after := kafkatest.Record("k", "k=DE ../../up"), kafkatest.Record("k", "_x.parquet")
	before.Timestamp, after.Timestamp = midnight.Add(-time.Millisecond), midnight
	r.Produce(r.topic.Name(), before, after)
	first, second := before.Timestamp.Format("date=2006-01-02/"), after.Timestamp.Format("date=2006-01-02/")
	r.expect(first+"%2E.%2F..%2Fup/../../up", first+"k=DE/k=DE", second+"%5Fx%2Eparquet/_x.parquet")
}

func TestABadRecordLeavesNoneOfItsRows(t *testing.T) {
	r := newRig(t)
	r.feed("a", "good \xff", "b")
	requireError(t, r.runToEnd(), `offset 1 of `+r.topic.Name()+`[0]: column "text" (string) cannot hold "\xff"`)
	if err := r.holds("a"); err != nil {
		t.Fatal(err)
	}
	r.config.DeadLetterErrors = true
	r.expect("a", "b")
	if letters := r.Values(r.opts.Name + "-dlq"); !slices.Equal(letters, []string{"good \xff"}) {
		t.Errorf("the dead letters are %q", letters)
	}
}

func TestValuesRefusesATombstone(t *testing.T) {
	r := newRig(t)
	r.ProduceTo(r.topic.Name(), 0, kafkatest.Record("k", `{"Text":"a"}`), &kgo.Record{Key: []byte("k")})
	requireError(t, Values(r.opts, processor.NewTopic(r.topic.Name(), codec.String, codec.JSON[word]()))(r.Context(), r.config), "tombstone")
	if err := r.holds("a"); err != nil {
		t.Error(err)
	}
}

func TestAFolderThatTheOffsetsSayNothingAboutIsRefused(t *testing.T) {
	r := newRig(t)
	r.feed("a")
	r.expect("a")

	renamed := *r
	renamed.opts.Name = r.Name("other")
	requireError(t, renamed.runToEnd(), "a second one would repeat")

	type retyped struct{ Text []byte }
	none := func(processor.Record[string, string]) ([]retyped, error) { return nil, nil }
	requireError(t, Sink(Options[retyped]{URL: r.opts.URL, Name: r.opts.Name}, r.topic, none)(r.Context(), r.config), `"text" is string in the files so far, and now binary`)

	r.feed("b")
	r.dir = t.TempDir()
	r.opts.URL = "file://" + r.dir
	err := r.runToEnd()
	requireError(t, err, "has run before, but not into")
	remedy := regexp.MustCompile("make (.+) an empty file").FindStringSubmatch(err.Error())[1]
	if err := errors.Join(os.MkdirAll(filepath.Dir(remedy), 0o700), os.WriteFile(remedy, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	r.expect("b")

	r.DeleteTopic(r.opts.Name + "-sink-changelog")
	requireError(t, r.runToEnd(), "changelog was deleted")
}

func TestMistakesInTheOptionsAreNamed(t *testing.T) {
	topic := processor.NewTopic("in", codec.String, codec.String)
	config := processor.Config{Job: "job", Brokers: []string{"127.0.0.1:1"}, StateDir: t.TempDir(), HTTP: "off"}
	const local = "?endpoint=http://127.0.0.1:1"
	for want, opts := range map[string]Options[word]{
		"is neither":            {URL: "/data/lake"},
		"an absolute path":      {URL: "file://data/lake"},
		"holds a #":             {URL: "file:///data/#1"},
		"holds a login":         {URL: "s3://key:secret@lake" + local},
		"cannot be parsed":      {URL: "s3://key:secret/@lake" + local},
		"names the bucket":      {URL: "s3:///prefix" + local},
		`the parameter "regio"`: {URL: "s3://lake" + local + "&regio=x"},
		"endpoint must read":    {URL: "s3://lake?endpoint=127.0.0.1:1"},
		"MaxBytes":              {URL: "file:///data", MaxBytes: 2 << 30},
		"MaxAge":                {URL: "file:///data", MaxAge: -1},
	} {
		err := Sink(opts, topic, words)(t.Context(), config)
		if requireError(t, err, want); strings.Contains(err.Error(), "secret") {
			t.Errorf("the key shows in %q", err)
		}
	}
	type dated struct{ Date string }
	requireError(t, Values(Options[dated]{ByDate: true}, processor.NewTopic("in", codec.String, codec.JSON[dated]()))(t.Context(), config), `the column "date"`)
}

func FuzzAnyTextIsOneVisibleFolder(f *testing.F) {
	for _, name := range []string{".", "..", "a/b", `a\b`, "k=v=w", "_lockstep", "x.PARQUET", "%41", "é\xff\x00", "*"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		escaped := escape(name)
		back, err := url.PathUnescape(escaped)
		hidden := strings.HasPrefix(escaped, ".") || strings.HasPrefix(escaped, "_")
		if err != nil || back != name || hidden || strings.ContainsAny(escaped, "/\\*?:\x00 ") || strings.HasSuffix(escaped, extension) {
			t.Errorf("%q became %q", name, escaped)
		}
	})
}
