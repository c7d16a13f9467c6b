package txn

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Timeout is how long the brokers let a transaction stay open.
const Timeout = 10 * time.Second

// ID is the transactional id of a job's worker.
func ID(job, instance string) string { return job + "/" + instance }

// Config says whose transactions a Producer commits.
type Config struct {
	Group, Instance string
	Client          []kgo.Opt                // how to connect
	MaxBatchBytes   func(topic string) int32 // the largest batch that a topic takes
}

// Producer is one producer epoch: a client of its own, with its producer id.
type Producer struct {
	config   Config
	client   *kgo.Client
	version2 bool
	doubt    *doubt
}

// doubt notes a request that may still be on its way to the broker, although its sender has given up on it.
// Below transaction version 2 such a request would act on the next transaction.
type doubt struct{ raised atomic.Bool }

// OnBrokerE2E implements [kgo.HookBrokerE2E].
func (d *doubt) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if k := kmsg.Key(key); e2e.Err() != nil && (k == kmsg.EndTxn || k == kmsg.TxnOffsetCommit) {
		d.raised.Store(true)
	}
}

// Open takes a new epoch for the worker's transactional id. That ends any transaction that an earlier epoch left open.
func Open(ctx context.Context, config Config) (*Producer, error) {
	version2, err := detectVersion2(ctx, config.Client)
	if err != nil {
		return nil, err
	}
	p := &Producer{config: config, version2: version2, doubt: new(doubt)}
	p.client, err = kgo.NewClient(append(slices.Clone(config.Client),
		kgo.TransactionalID(ID(config.Group, config.Instance)),
		kgo.TransactionTimeout(Timeout),
		kgo.MaxVersions(versions(version2)),
		kgo.ProduceRequestTimeout(Timeout/3), // So that a silent leader leaves time to try its successor.
		// Behind a TCP proxy a dead broker looks like wrong TLS or SASL settings, which have just been seen to work.
		kgo.AlwaysRetryEOF(),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytesFn(config.MaxBatchBytes),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32), // The caller bounds a transaction.
		kgo.MaxBufferedBytes(0),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ConcurrentTransactionsBackoff(retryFloor),
		kgo.WithHooks(p.doubt),
	)...)
	if err != nil {
		return nil, err
	}
	if _, _, err := p.client.ProducerID(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("starting transactions as %s: %w", ID(config.Group, config.Instance), err)
	}
	return p, nil
}

// Close ends the client. It neither commits nor aborts.
func (p *Producer) Close() { p.client.Close() }

// Stale reports whether the Producer must be replaced although its last commit succeeded. The caller may keep
// its volatile state.
func (p *Producer) Stale() bool { return !p.version2 && p.doubt.raised.Load() }

func detectVersion2(ctx context.Context, opts []kgo.Opt) (bool, error) {
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return false, err
	}
	defer client.Close()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "lockstep", "1"
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return false, fmt.Errorf("asking for the transaction version: %w", err)
	}
	return slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}), nil
}

// versions keeps kgo's transaction version in step with that of the requests sent here: capped at TxnOffsetCommit 4,
// kgo stays on version 1 even if the cluster is upgraded meanwhile. Versions above 5 name topics by id.
func versions(version2 bool) *kversion.Versions {
	v := kversion.Stable()
	v.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	if !version2 {
		v.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	}
	return v
}
