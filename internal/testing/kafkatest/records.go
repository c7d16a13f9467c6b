package kafkatest

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

// Record returns a record with this key and value, for [Cluster.Produce].
func Record(key, value string) *kgo.Record { return kgo.KeyStringRecord(key, value) }

// Produce sends records to topic, partitioned by key, and waits for them. It fills in their partitions and offsets.
func (c *Cluster) Produce(topic string, records ...*kgo.Record) {
	c.t.Helper()
	c.produce(c.Client, topic, records)
}

// ProduceTo is like Produce, for one chosen partition.
func (c *Cluster) ProduceTo(topic string, partition int32, records ...*kgo.Record) {
	c.t.Helper()
	for _, r := range records {
		r.Partition = partition
	}
	client := c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	c.produce(client, topic, records)
}

// Begin sends records to topic in a transaction that stays open until the function it returns is called.
func (c *Cluster) Begin(topic string, records ...*kgo.Record) (id string, end func(commit bool)) {
	c.t.Helper()
	id = c.Name("txn")
	client := c.NewClient(kgo.TransactionalID(id), kgo.TransactionTimeout(OpenFor))
	if err := client.BeginTransaction(); err != nil {
		c.t.Fatalf("begin a transaction: %v", err)
	}
	c.produce(client, topic, records)
	return id, func(commit bool) {
		c.t.Helper()
		if err := client.EndTransaction(c.Context(), kgo.TransactionEndTry(commit)); err != nil {
			c.t.Fatalf("end transaction %s: %v", id, err)
		}
	}
}

func (c *Cluster) produce(client *kgo.Client, topic string, records []*kgo.Record) {
	c.t.Helper()
	for _, r := range records {
		r.Topic = topic
	}
	if err := client.ProduceSync(c.Context(), records...).FirstErr(); err != nil {
		c.t.Fatalf("produce to %s: %v", topic, err)
	}
}

// Read returns the committed records of topic up to its high watermarks, ordered by partition and offset.
// It waits for transactions that are open.
func (c *Cluster) Read(topic string) []*kgo.Record {
	c.t.Helper()
	var records []*kgo.Record
	reader, err := oracle.Follow(topic, func(r *kgo.Record) { records = append(records, r) }, c.Options()...)
	if err == nil {
		err = reader.CatchUp(c.Context())
		reader.Close()
	}
	if err != nil {
		c.t.Fatalf("read %s: %v", topic, err)
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// Values returns the values of what [Cluster.Read] returns.
func (c *Cluster) Values(topic string) []string {
	c.t.Helper()
	var values []string
	for _, r := range c.Read(topic) {
		values = append(values, string(r.Value))
	}
	return values
}
