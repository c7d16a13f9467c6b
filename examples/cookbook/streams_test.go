package cookbook

import (
	"context"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// The changelog of the application's store "accounts", which holds Java's longs.
var inherited = processor.NewTopic("old-ledger-accounts-changelog", codec.String, codec.JavaLong)

func takeOver() *processor.Job {
	job := processor.NewJob("old-ledger") // its application.id
	before := processor.AsLatest(processor.From(job, inherited), "inherited")
	accounts := processor.NewTable(job, "accounts", codec.String, codec.Int64)
	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Payment]) error {
		cents, found := accounts.Get(tx, r.Key)
		if !found {
			cents, _ = before.Get(tx, r.Key)
		}
		accounts.Put(tx, r.Key, cents+r.Value.Cents)
		balances.Emit(tx, r.Key, cents+r.Value.Cents)
		return nil
	})
	return job
}

func TestTakeOverFromKafkaStreams(t *testing.T) {
	d := processortest.New(t, takeOver(), processortest.Options{Seed: 1})
	d.Pause()
	processortest.Send(d, inherited, "ann", 50)
	processortest.Send(d, inherited, "ann", 100)
	processortest.Send(d, payments, "ann", Payment{"p-3", 20})
	processortest.Send(d, payments, "ann", Payment{"p-4", 3})
	d.Resume()
	expect(t, processortest.Values(d, balances), "[120 123]")
}
