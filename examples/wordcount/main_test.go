package main

import (
	"maps"
	"testing"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestCountsWordsAcrossPartitionsAndCrashes(t *testing.T) {
	d := processortest.New(t, wordcount(), processortest.Options{Seed: 1})
	processortest.Send(d, lines, []byte("a"), "To be, or not")
	d.Crash()
	processortest.Send(d, lines, []byte("b"), "to BE")

	want := map[string]int{"to": 2, "be": 2, "or": 1, "not": 1}
	last := map[string]int{}
	for _, r := range processortest.Read(d, counts) {
		if r.Value != last[r.Key]+1 {
			t.Errorf("%q went from %d to %d", r.Key, last[r.Key], r.Value)
		}
		last[r.Key] = r.Value
	}
	if stored := processortest.Contents(d, "seen", codec.String, codec.JSON[int]()); !maps.Equal(last, want) || !maps.Equal(stored, want) {
		t.Errorf("emitted %v and stored %v, want %v", last, stored, want)
	}
}
