package processortest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

const storedViews, storedWindows = "testdata/topics-views.jsonl", "testdata/topics-windows.jsonl"

// viewing joins each note with the label that its first letter names, and sums those up.
func viewing() *processor.Job {
	job := processor.NewJob("stored")
	labelled := processor.JoinByForeignKey(processor.ViewOf(job, "notes", notes), processor.ViewOf(job, "labels", labels), "labelled", processor.Inner,
		func(_, note string) *string { return new(note[:1]) }, codec.String, func(p processor.Pair[string, string]) string { return p.Right + p.Left })
	groups := processor.GroupBy(labelled, "groups", codec.String, func(_, _ string) string { return "all" })
	count, distinct, last := processor.Count(groups), processor.CountDistinct(groups, strings.TrimSpace), processor.Max(groups, strings.TrimSpace)
	letters, halves := processor.Sum(groups, func(s string) int { return len(s) }), processor.Sum(groups, func(string) float64 { return 0.5 })
	processor.Select(groups, codec.String, func(_ string, g processor.Group) string {
		return fmt.Sprint(count.Of(g), distinct.Of(g), letters.Of(g), halves.Of(g), " ", last.Of(g))
	}).Coalesce("calm", time.Minute).To(shown)
	return job
}

func TestStoredViewsGoOn(t *testing.T) {
	writer := New(t, viewing(), Options{Partitions: 1})
	Send(writer, labels, "a", "A")
	Send(writer, labels, "z", "Z")
	for key, note := range []string{"a1", "a1", "z22", "z333", "q"} {
		Send(writer, notes, fmt.Sprint(key), note)
	}
	// Each later stage is left with a record under way.
	for i, stage := range []string{"groups", "labelled", "labelled-match"} {
		writer.PauseStage(stage)
		Send(writer, notes, fmt.Sprint("more", i), "a4444")
	}
	Send(writer, labels, "q", "Q")
	dump(writer, storedViews)

	d := load(t, viewing(), storedViews)
	SendMessage(d, notes, processor.Message[string, string]{Key: "3", Tombstone: true})
	Send(d, labels, "a", "BB")
	d.End()
	if got, want := Values(d, shown), []string{"7 4 35 3.5 Zz22"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func windowing() *processor.Job {
	job := processor.NewJob("stored")
	in := processor.From(job, notes)
	fold := processor.Fold[string, string, string]{
		Codec: codec.String, Add: func(all string, r note) string { return all + r.Value }, Merge: func(a, b string) string { return a + b },
	}
	for _, w := range []struct {
		name string
		processor.Windows
	}{{"sliding", processor.Sliding(time.Hour)}, {"days", processor.Days(time.FixedZone("east", 3600)).Corrections(time.Hour)}} {
		results, late := processor.Aggregate(in, w.name, w.Windows, fold)
		late.Handle(func(context.Context, *processor.Tx, note) error { return nil })
		results.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, processor.Window[string]]) error {
			shown.Emit(tx, "", w.name+" "+r.Value.Value)
			return nil
		})
	}
	return job
}

func TestStoredSlidingAndCorrectedWindowsGoOn(t *testing.T) {
	send := func(d *Driver, value string, minutes int) {
		midnight := time.Date(2029, 1, 1, 23, 0, 0, 0, time.UTC)
		SendMessage(d, notes, processor.Message[string, string]{Key: "k", Value: value, Timestamp: midnight.Add(time.Duration(minutes) * time.Minute)})
	}
	writer := New(t, windowing(), Options{Partitions: 1})
	send(writer, "a", -20)
	send(writer, "b", -10)
	send(writer, "c", 5)
	send(writer, "d", 10)
	dump(writer, storedWindows)

	d := load(t, windowing(), storedWindows)
	send(d, "x", -5)
	d.End()
	want := []string{"days abx", "sliding abcd", "sliding bcd", "sliding cd", "sliding d", "days cd"}
	if got := Values(d, shown); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStoredPartsOfWindowsGoOn(t *testing.T) {
	const fixture = "testdata/topics-v2-parts.jsonl"
	build := func() *processor.Job {
		job := processor.NewJob("stored")
		fold := processor.Fold[string, string, string]{
			Codec: codec.String, Add: func(a string, r note) string { return a + r.Value }, Merge: func(a, b string) string { return a + b },
		}
		days, _ := processor.AggregateBy(processor.From(job, notes), "days", codec.String, func(note) string { return "all" }, processor.Days(time.UTC), fold)
		days.Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, processor.Window[string]]) error {
			shown.Emit(tx, "", r.Key+" "+r.Value.Value)
			return nil
		})
		return job
	}
	send := func(d *Driver, value string, day int) {
		SendMessage(d, notes, processor.Message[string, string]{Key: value, Value: value, Timestamp: time.Date(2029, 1, day, 0, 0, 0, 0, time.UTC)})
	}
	writer := New(t, build(), Options{Partitions: 1})
	writer.PauseStage("days")
	send(writer, "a", 1)
	send(writer, "b", 2)
	dump(writer, fixture)

	d := load(t, build(), fixture)
	send(d, "c", 2)
	d.End()
	if got, want := Values(d, shown), []string{"all a", "all bc"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
