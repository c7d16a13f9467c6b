package cookbook

import (
	"testing"

	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func TestGoBackToASavepoint(t *testing.T) {
	d := processortest.New(t, ledger(), processortest.Options{})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	savepoint := d.Save()
	d.Deploy(countingLedger()) // It turns out to write no balances.
	processortest.Send(d, payments, "ann", Payment{"p-2", 20})

	d.Deploy(ledger())
	d.Restore(savepoint)
	expect(t, processortest.Values(d, balances), "[100 120]")
}
