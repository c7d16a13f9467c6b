package kafkatest

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/devbroker"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
)

const brokersVariable = "LOCKSTEP_TEST_BROKERS"

// A Cluster is one test's view of Kafka.
type Cluster struct {
	Brokers  []string
	Embedded bool
	Client   *kgo.Client // hashes keys as Java does
	Admin    *kadm.Client

	t testing.TB
}

// Start returns the cluster named in LOCKSTEP_TEST_BROKERS, or else an embedded broker that ends with the test.
func Start(t testing.TB) *Cluster {
	t.Helper()
	if os.Getenv(brokersVariable) != "" {
		return Real(t)
	}
	broker, err := devbroker.Start(devbroker.Config{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatalf("start the embedded broker: %v", err)
	}
	t.Cleanup(func() { broker.Close() })
	c := connect(t, []string{broker.Addr()})
	c.Embedded = true
	return c
}

// Real returns the cluster named in LOCKSTEP_TEST_BROKERS, and skips the test if there is none.
func Real(t testing.TB) *Cluster {
	t.Helper()
	brokers := os.Getenv(brokersVariable)
	if brokers == "" {
		t.Skip("needs Apache Kafka: set " + brokersVariable)
	}
	return connect(t, strings.Split(brokers, ","))
}

func connect(t testing.TB, brokers []string) *Cluster {
	t.Helper()
	c := &Cluster{Brokers: brokers, t: t}
	c.Client = c.NewClient()
	c.Admin = kadm.NewClient(c.Client)
	if err := c.Client.Ping(c.Context()); err != nil {
		t.Fatalf("reach Kafka at %s: %v", c.Addr(), err)
	}
	return c
}

// Addr returns the brokers as --brokers takes them.
func (c *Cluster) Addr() string { return strings.Join(c.Brokers, ",") }

// Options returns the client options that reach the cluster.
func (c *Cluster) Options() []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.MetadataMinAge(20 * time.Millisecond)}
}

// NewClient returns a client that is closed when the test ends. It does not take a broker that dies for one that wants TLS.
func (c *Cluster) NewClient(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(slices.Concat(c.Options(), []kgo.Opt{kgo.AlwaysRetryEOF()}, opts)...)
	if err != nil {
		c.t.Fatalf("configure a client: %v", err)
	}
	c.t.Cleanup(client.Close)
	return client
}

// Proxy returns a new proxy in front of the cluster, which is closed when the test ends.
// Give each worker its own, so that a fault strikes only that one.
func (c *Cluster) Proxy() *proxy.Proxy {
	c.t.Helper()
	p, err := proxy.Start(c.Brokers...)
	if err != nil {
		c.t.Fatalf("start a proxy: %v", err)
	}
	c.t.Cleanup(p.Close)
	return p
}

// Context returns a context that ends with the test, or after [Timeout].
func (c *Cluster) Context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), Timeout)
	c.t.Cleanup(cancel)
	return ctx
}
