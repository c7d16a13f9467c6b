package main

import (
	"slices"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestSumsUpAVisitOnceTheUserHasLeft(t *testing.T) {
	d := processortest.New(t, sessions(), processortest.Options{})
	first := d.Now()
	processortest.Send(d, clicks, "c1", Click{"u1", 100})
	d.Advance(20 * time.Minute)
	processortest.Send(d, clicks, "c1", Click{"u1", 100})
	processortest.Send(d, clicks, "c2", Click{"u1", 50})
	last := d.Now()
	d.Crash()
	d.Advance(gap)
	if got := processortest.Values(d, visits); len(got) > 0 {
		t.Fatalf("a visit ended while a click could still come: %v", got)
	}

	d.Advance(5 * time.Minute)
	if got, want := processortest.Values(d, visits), []Visit{{Totals{2, 150}, first, last}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	processortest.SendMessage(d, clicks, processor.Message[string, Click]{Key: "c3", Value: Click{"u1", 7}, Timestamp: last})
	if got, want := processortest.Values(d, lateClicks), []Click{{"u1", 7}}; !slices.Equal(got, want) {
		t.Errorf("late clicks are %v, want %v", got, want)
	}
}
