package cookbook

import (
	"testing"

	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestAddPartitions(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{Partitions: 12})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	d.AddPartitions("payments", 18)
	d.Rescale()
	processortest.Send(d, payments, "ann", Payment{"p-2", 20})
	expect(t, processortest.Values(d, balances), "[100 120]")
}
