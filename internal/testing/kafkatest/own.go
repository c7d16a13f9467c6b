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

// Restart kills the broker as kill -9 does, and starts it again with its data.
func (o *OwnCluster) Restart() {
	o.t.Helper()
	kafkaScript(o.t, nil, "kill", o.name, "0")
	kafkaScript(o.t, shortLived, "resume", o.name, "0")
}
