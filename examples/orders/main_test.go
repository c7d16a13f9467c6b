package main

import (
	"slices"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func expect(t *testing.T, d *processortest.Driver, want ...Outcome) {
	t.Helper()
	if got := processortest.Values(d, outcomes); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestShipsWhenPaidInAnyOrder(t *testing.T) {
	d := processortest.New(t, orders(), processortest.Options{})
	processortest.Send(d, payments, "a", Amount{300})
	processortest.Send(d, placed, "a", Amount{500})
	expect(t, d)
	processortest.Send(d, payments, "a", Amount{200})
	d.Advance(time.Hour)
	expect(t, d, Outcome{"shipped", 500})
	if left := processortest.Contents(d, "open", codec.String, codec.JSON[Order]()); len(left) > 0 {
		t.Errorf("still open: %v", left)
	}
}

func TestExpiresOnceThroughACrash(t *testing.T) {
	d := processortest.New(t, orders(), processortest.Options{})
	processortest.Send(d, placed, "a", Amount{500})
	d.Advance(patience - time.Second)
	d.Crash()
	expect(t, d)
	d.Advance(time.Second)
	d.Crash()
	d.Advance(time.Hour)
	expect(t, d, Outcome{"expired", 0})
}

func TestAnOutageExpiresNoOrderThatWasPaid(t *testing.T) {
	d := processortest.New(t, orders(), processortest.Options{})
	processortest.Send(d, placed, "a", Amount{500})
	d.Pause()
	d.Advance(time.Minute)
	processortest.Send(d, payments, "a", Amount{500})
	d.Advance(2 * time.Hour)
	d.Crash()
	d.Resume()
	expect(t, d, Outcome{"shipped", 500})
}
