package cookbook

import (
	"context"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type Account struct{ Cents, Payments int64 }

var storedAccounts = codec.Upgrade(2, codec.JSON[int64](), codec.JSON[Account](), func(cents int64) (Account, error) {
	return Account{Cents: cents}, nil
})

func countingLedger() *processor.Job {
	job := processor.NewJob("ledger")
	accounts := processor.NewTable(job, "accounts", codec.String, storedAccounts)
	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Payment]) error {
		a, _ := accounts.Get(tx, r.Key)
		accounts.Put(tx, r.Key, Account{a.Cents + r.Value.Cents, a.Payments + 1})
		return nil
	})
	return job
}

func TestChangeAStoredType(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	d.Deploy(countingLedger())
	processortest.Send(d, payments, "ann", Payment{"p-2", 20})
	expect(t, processortest.Contents(d, "accounts", codec.String, storedAccounts), "map[ann:{120 1}]")

	d.Deploy(ledger())
	expect(t, d.Err() != nil, "true") // The pitfall.
}
