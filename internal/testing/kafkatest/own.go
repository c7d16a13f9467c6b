package kafkatest

import (
	"fmt"
	"os"
	"strconv"
	"testing"
)

// An OwnCluster is one Apache Kafka broker that no other test uses.
type OwnCluster struct {
	*Cluster
	name string
}

// Own starts a broker for the test with scripts/kafka.sh, which takes some seconds. It skips the test unless
// LOCKSTEP_TEST_TOOLS is 1.
func Own(t testing.TB) *OwnCluster {
	t.Helper()
	if os.Getenv("LOCKSTEP_TEST_TOOLS") != "1" {
		t.Skip("starts Apache Kafka, which needs Java and Maven: set LOCKSTEP_TEST_TOOLS=1")
	}
	port := ReservePorts(t, 2)
	name := fmt.Sprint("own-", port)
	t.Cleanup(func() { kafkaScript(t, nil, "stop", name) })
	kafkaScript(t, shortLived, "start", name, strconv.Itoa(port))
	return &OwnCluster{connect(t, []string{loopback(port)}), name}
}

// shortLived is for a broker that would not repay the optimiser.
var shortLived = []string{"KAFKA_HEAP=384m", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}

// Restart kills the broker as kill -9 does, and starts it again with its data. Name the workers that are not frozen.
//
// A lone broker that restarts has no leaders for a moment, in which Kafka drops the markers that it still has to write,
// and their transactions hang. So the workers stand still until the broker is dead, and it dies with transactions
// open, but with none ending.
func (o *OwnCluster) Restart(running ...*Worker) {
	o.t.Helper()
	for _, w := range running {
		w.Freeze()
	}
	Eventually(o.t, Timeout, func() error {
		ending, err := o.Admin.ListTransactions(o.t.Context(), nil, []string{"PrepareCommit", "PrepareAbort"})
		if len(ending) > 0 {
			return fmt.Errorf("%v have not ended", ending.TransactionalIDs())
		}
		return err
	})
	kafkaScript(o.t, nil, "kill", o.name, "0")
	for _, w := range running {
		w.Thaw()
	}
	kafkaScript(o.t, shortLived, "resume", o.name, "0")
}
