package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestCleansFiltersAndRoutes(t *testing.T) {
	d := processortest.New(t, etl(), processortest.Options{})
	processortest.Send(d, signups, "1", Signup{" <One@Example.com> ", " se"})
	processortest.Send(d, signups, "2", Signup{"two@example.com", "BR"})
	processortest.Send(d, signups, "3", Signup{"probe@ci.test", "NO"})
	processortest.Send(d, signups, "4", Signup{"no address", "NO"})

	if got, want := processortest.Values(d, nordic), []Signup{{"one@example.com", "SE"}}; !slices.Equal(got, want) {
		t.Errorf("nordic got %v, want %v", got, want)
	}
	if got, want := processortest.Values(d, world), []Signup{{"two@example.com", "BR"}}; !slices.Equal(got, want) {
		t.Errorf("world got %v, want %v", got, want)
	}
	if dead := d.DeadLetters(); len(dead) != 1 || string(dead[0].Key) != "4" || !strings.Contains(dead[0].Error, "no address") {
		t.Errorf("dead letters: %q", dead)
	}
}
