package cookbook

import (
	"context"
	"fmt"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var balances = processor.NewTopic("balances", codec.String, codec.JSON[int64]())

func ledger() *processor.Job {
	job := processor.NewJob("ledger")
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[int64]())
	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Payment]) error {
		if r.Value.Cents <= 0 {
			return processor.Reject(fmt.Errorf("%d cents is no payment", r.Value.Cents))
		}
		cents, _ := accounts.Get(tx, r.Key)
		accounts.Put(tx, r.Key, cents+r.Value.Cents)
		balances.Emit(tx, r.Key, cents+r.Value.Cents)
		return nil
	})
	return job
}

func TestMendAndRedrive(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{})
	processortest.Send(d, payments, "ann", Payment{"p-1", -100})
	processortest.Send(d, payments, "ann", Payment{"p-2", 20})
	d.RedriveSome(func(processortest.DeadLetter) ([]byte, bool) { return []byte(`{"id":"p-1","cents":100}`), true })
	expect(t, processortest.Values(d, balances), "[20 120]")
}
