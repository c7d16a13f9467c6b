package parquet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/testing/laketest"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
	"github.com/lockstep-streams/lockstep/sink/parquet/internal/table"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLake(t *testing.T, url string) *lake {
	t.Helper()
	env := runner.Env{Config: worker.Config{Job: "archive", Memory: 16 << 20, StuckAfter: time.Minute}, Dir: t.TempDir(), Log: slog.Default()}
	files, err := openFiles(url, env)
	must(t, err)
	t.Cleanup(files.close)
	schema, err := table.SchemaOf(reflect.TypeFor[word]())
	must(t, err)
	return newLake(files, schema, "payments", defaultBytes, env)
}

// byLetter puts each word into the folder of its first letter.
func byLetter(l *lake) *encoder[word] {
	return &encoder[word]{schema: l.schema, opts: Options[word]{Folders: func(w word) []string { return []string{w.Text[:1]} }}}
}

func add(t *testing.T, d runner.Draft[*encoded], e *encoder[word], text string) (full bool) {
	t.Helper()
	rows, err := e.encode([]word{{text}}, time.Time{})
	must(t, err)
	full, err = d.Add(t.Context(), rows)
	must(t, err)
	return full
}

func seal(t *testing.T, l *lake, number uint64, texts ...string) []byte {
	t.Helper()
	d, err := l.begin(t.Context(), runner.DraftID{Number: number, Token: rand.Text()})
	must(t, err)
	defer d.Close()
	for _, text := range texts {
		add(t, d, byLetter(l), text)
	}
	receipt, err := d.Seal(t.Context())
	must(t, err)
	return receipt
}

// dying stops a worker after so many moves.
type dying struct {
	files
	moves int
}

func (d *dying) move(ctx context.Context, from, to string) (bool, error) {
	if d.moves--; d.moves < 0 {
		return false, errors.New("killed")
	}
	return d.files.move(ctx, from, to)
}

// publishesOnce plays the steps of a frozen worker and of its successor.
func publishesOnce(t *testing.T, url string) {
	ctx, l, frozen := t.Context(), openLake(t, url), openLake(t, url)
	list := func(folder string) []string {
		t.Helper()
		names, err := l.files.list(ctx, folder)
		must(t, err)
		return names
	}
	expect := func(a, b int) {
		t.Helper()
		if len(list("a")) != a || len(list("b")) != b {
			t.Fatalf("the files are %q and %q, want %d and %d", list("a"), list("b"), a, b)
		}
	}
	staging := l.home + "/" + uuid.Nil.String() + "-0"

	seal(t, frozen, 1, "a1", "b1") // It never commits.
	first := seal(t, l, 1, "a1", "b1")
	expect(0, 0)
	killed := openLake(t, url)
	killed.files = &dying{killed.files, 1}
	requireError(t, killed.publish(ctx, first), "killed")
	expect(1, 0)
	must(t, l.publish(ctx, first))
	expect(1, 1)
	if left := list(staging); len(left) != 1 {
		t.Errorf("%q are left, want only the mark", left)
	}

	// A reader has compacted a file, which must not come back. Nor must the late worker sweep what is to come.
	must(t, l.files.remove(ctx, "a/"+list("a")[0]))
	second := seal(t, l, 10, "a2")
	must(t, frozen.publish(ctx, first))
	expect(0, 1)
	must(t, l.publish(ctx, second))
	expect(1, 1)

	third := seal(t, l, 11, "a3", "b3")
	lost := list(staging)[slices.IndexFunc(list(staging), func(name string) bool { return strings.HasSuffix(name, "-0.staged") })]
	must(t, l.files.remove(ctx, staging+"/"+lost))
	err := l.publish(ctx, third)
	requireError(t, err, "is neither there nor staged")
	_, remedy, _ := strings.Cut(err.Error(), "create the empty file "+l.files.locate("")+"/")
	must(t, l.put(ctx, remedy, nil))
	must(t, l.publish(ctx, third))
	expect(1, 2)
}

func TestAFolderShowsEachFileOnce(t *testing.T) { publishesOnce(t, "file://"+t.TempDir()) }

func TestOnS3(t *testing.T) {
	server := laketest.StartS3(t)
	t.Run("each file shows once", func(t *testing.T) { publishesOnce(t, "s3://lake/once") })
	t.Run("DuckDB gets back the text of folders", func(t *testing.T) {
		const url, text = "s3://lake/text", "a/../b c+%41=é?#"
		l := openLake(t, url)
		d, err := l.begin(t.Context(), runner.DraftID{Token: "t"})
		must(t, err)
		defer d.Close()
		add(t, d, &encoder[word]{schema: l.schema, opts: Options[word]{Folders: func(w word) []string { return []string{"k=" + w.Text} }}}, text)
		receipt, err := d.Seal(t.Context())
		must(t, errors.Join(err, l.publish(t.Context(), receipt)))
		got, err := laketest.StartDuckDB(t, server).Query("SELECT text, k FROM " + laketest.Glob(url, "**/*.parquet"))
		if !slices.Equal(got, []string{text + "|" + text}) {
			t.Errorf("read %q, %v", got, err)
		}
	})
	t.Run("a wrong bucket or key stops the sink", func(t *testing.T) {
		stops := func(url, words string) {
			t.Helper()
			err := openLake(t, url).checkOwner(t.Context(), uuid.Nil, false, true)
			if requireError(t, err, words); !failure.IsFatal(err) {
				t.Errorf("%v is retried", err)
			}
		}
		stops("s3://missing", "NoSuchBucket")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		stops("s3://lake", "SignatureDoesNotMatch")
		if err := openLake(t, "s3://lake?endpoint=http://127.0.0.1:1").checkOwner(t.Context(), uuid.Nil, false, true); err == nil || failure.IsFatal(err) {
			t.Errorf("a store that is down gives %v, want a retry", err)
		}
	})
}

func TestDraftsHoldLittleMemoryAndKeepTheOrderOfRows(t *testing.T) {
	dir := t.TempDir()
	l := openLake(t, "file://"+dir)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const partitions, rows = 16, 2600
	textOf := func(n int) string { return fmt.Sprintf("%c%01000d", 'a'+n%26, n) }
	before, e := heap(), byLetter(l)
	var drafts []runner.Draft[*encoded]
	for range partitions {
		d, err := l.begin(t.Context(), runner.DraftID{Token: rand.Text()})
		must(t, err)
		defer d.Close()
		drafts = append(drafts, d)
	}
	for n := range rows {
		for _, d := range drafts {
			add(t, d, e, textOf(n))
		}
	}
	if grown := heap() - before; grown > 4*l.draftMemory {
		t.Errorf("40 MB of rows take %d bytes of memory", grown)
	}
	receipt, err := drafts[0].Seal(t.Context())
	must(t, errors.Join(err, l.publish(t.Context(), receipt)))
	got, _, err := readAll(dir)
	must(t, err)
	var want []string
	for n := range rows {
		want = append(want, textOf(n)[:1]+"/"+textOf(n))
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("read %d rows, which are not the %d that were added", len(got), rows)
	}
}

func TestTheLongestReceiptFitsARecord(t *testing.T) {
	l := openLake(t, "file://"+t.TempDir())
	e := &encoder[word]{schema: l.schema, opts: Options[word]{Folders: func(w word) []string { return []string{w.Text} }}}
	d, err := l.begin(t.Context(), runner.DraftID{})
	must(t, err)
	defer d.Close()
	var many []word
	for n := 1; n <= maxFolders+1; n++ {
		many = append(many, word{fmt.Sprint(n)})
		if full := add(t, d, e, fmt.Sprint(n)); full != (n >= maxFolders) {
			t.Fatalf("with %d folders, full is %v", n, full)
		}
	}
	_, err = e.encode(many, time.Time{})
	requireError(t, err, "more than 1000 folders")
	_, err = e.encode([]word{{strings.Repeat("x", maxFolderBytes)}}, time.Time{})
	requireError(t, err, "longer than 250 bytes")
	if inBase64 := 2 * maxFolders * (maxFolderBytes + len(`"",`)) * 4 / 3; inBase64 > 900_000 {
		t.Errorf("a receipt may take %d bytes", inBase64)
	}
}

// These are as version 1 stores them, and must stay as they are.
const (
	fixtureID      = "00112233-4455-6677-8899-aabbccddeeff"
	fixtureOwner   = `{"version":1,"sink":"archive","changelog_id":"` + fixtureID + `","columns":{"text":"string"}}`
	fixtureStaging = "_lockstep/payments/" + fixtureID + "-3"
	fixtureReceipt = `{"version":1,"staging":"` + fixtureStaging + `","number":7,"token":"abc","name":"part-payments-3-000000000040-abc","folders":["","k=v/"]}`
)

func TestVersion1StillOpensAndAnotherIsRefused(t *testing.T) {
	ctx, dir, journal := t.Context(), t.TempDir(), uuid.MustParse(fixtureID)
	l := openLake(t, "file://"+dir)
	must(t, l.put(ctx, "_lockstep/payments/owner", []byte(fixtureOwner)))
	must(t, l.checkOwner(ctx, journal, true, true))
	must(t, l.put(ctx, fixtureStaging+"/7-abc-0.staged", nil))
	must(t, l.put(ctx, fixtureStaging+"/7-abc-1.staged", nil))
	newer := strings.NewReplacer(`"version":1`, `"version":2`).Replace
	requireError(t, l.publish(ctx, []byte(newer(fixtureReceipt))), "not version 1")
	must(t, l.publish(ctx, []byte(fixtureReceipt)))
	for _, name := range []string{"part-payments-3-000000000040-abc-0.parquet", "k=v/part-payments-3-000000000040-abc-1.parquet", fixtureStaging + "/7-abc.published"} {
		_, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
	}
	must(t, l.put(ctx, "_lockstep/payments/owner", []byte(newer(fixtureOwner))))
	requireError(t, l.checkOwner(ctx, journal, true, true), "holds version 2")
}
