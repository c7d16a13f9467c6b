package main

import (
	"math"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var (
	payments = processor.NewTopic("payments", codec.String, codec.JSON[Payment]())
	balances = processor.NewTopic("balances", codec.String, codec.JSON[Balance]())
)

func TestBalancesSurviveACrash(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{})
	processortest.Send(d, payments, "a", Payment{"p-1", 125})
	processortest.Send(d, payments, "b", Payment{"p-2", 7})
	d.Crash()
	processortest.Send(d, payments, "a", Payment{"p-3", -25})

	want := []Balance{{"p-1", 1, 125}, {"p-2", 1, 7}, {"p-3", 2, 100}}
	if got := processortest.Values(d, balances); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadPaymentsChangeNoBalance(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{DeadLetterErrors: true})
	processortest.Send(d, payments, "a", Payment{"p-1", 1})
	processortest.Send(d, payments, "a", Payment{"p-2", math.MaxInt64})
	processortest.SendMessage(d, payments, processor.Message[string, Payment]{Key: "a", Tombstone: true})
	processortest.Send(d, processor.NewTopic("payments", codec.String, codec.String), "a", `{"id":"p-3","cents":1.5}`)
	processortest.Send(d, payments, "a", Payment{"p-4", 1})

	if got, want := processortest.Values(d, balances), []Balance{{"p-1", 1, 1}, {"p-4", 2, 2}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if dead := d.DeadLetters(); len(dead) != 3 {
		t.Errorf("dead letters: %q", dead)
	}
}
