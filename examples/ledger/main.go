// Ledger keeps a balance for each account, and emits it after every payment.
package main

import (
	"context"
	"errors"
	"flag"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Payment is the input. Its key is the account.
type Payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// Account is the state.
type Account struct {
	Seq   int64 `json:"seq"`
	Cents int64 `json:"cents"`
}

// Balance is the output: the account after one payment.
type Balance struct {
	ID    string `json:"id"`
	Seq   int64  `json:"seq"`
	Cents int64  `json:"cents"`
}

var (
	input  = flag.String("input", "payments", "the `topic` of payments")
	output = flag.String("output", "balances", "the `topic` for balances")
)

func ledger() *processor.Job {
	payments := processor.NewTopic(*input, codec.String, codec.JSON[Payment]())
	balances := processor.NewTopic(*output, codec.String, codec.JSON[Balance]())

	job := processor.NewJob("ledger")
	job.Writes(balances)
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[Account]())

	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Payment]) error {
		if r.NullKey || r.Tombstone {
			return errors.New("a payment needs an account as its key, and a value")
		}
		a, _ := accounts.Get(tx, r.Key)
		sum := a.Cents + r.Value.Cents
		if (sum < a.Cents) != (r.Value.Cents < 0) {
			return errors.New("the balance would overflow")
		}
		a.Seq, a.Cents = a.Seq+1, sum
		accounts.Put(tx, r.Key, a)
		balances.Emit(tx, r.Key, Balance{ID: r.Value.ID, Seq: a.Seq, Cents: a.Cents})
		return nil
	})
	return job
}

func main() { processor.Main(ledger) }
