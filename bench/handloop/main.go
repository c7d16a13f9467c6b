// Handloop is the ledger job as one writes it on franz-go alone: a GroupTransactSession, encoding/json, a map for
// each partition, and a changelog that gets one record per account and transaction.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// batch bounds a transaction, and with it the loop's memory.
const batch = 50_000

var (
	brokers = flag.String("brokers", "localhost:9092", "comma-separated `addresses`")
	job     = flag.String("job", "ledger", "the group `id`")
	input   = flag.String("input", "payments", "the `topic` of payments")
	output  = flag.String("output", "balances", "the `topic` for balances")
)

type payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

type account struct {
	Seq   int64 `json:"seq"`
	Cents int64 `json:"cents"`
}

type balance struct {
	ID string `json:"id"`
	account
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	seeds := kgo.SeedBrokers(strings.Split(*brokers, ",")...)
	state := &store{seeds: seeds, changelog: *job + "-changelog", partitions: map[int32]accounts{}}
	session, err := kgo.NewGroupTransactSession(seeds,
		kgo.TransactionalID(fmt.Sprint(*job, "-", os.Getpid())),
		kgo.ConsumerGroup(*job),
		kgo.ConsumeTopics(*input),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(2*batch),
		kgo.OnPartitionsRevoked(state.drop),
		kgo.OnPartitionsLost(state.drop),
	)
	if err != nil {
		return err
	}
	defer session.Close()
	state.admin = kadm.NewClient(session.Client())
	if err := state.createChangelog(ctx); err != nil {
		return err
	}
	for {
		fetches := session.PollRecords(ctx, batch)
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := transact(ctx, session, state, fetches); err != nil {
			return err
		}
	}
}

func transact(ctx context.Context, session *kgo.GroupTransactSession, state *store, fetches kgo.Fetches) error {
	if err := session.Begin(); err != nil {
		return err
	}
	sent := kgo.AbortingFirstErrPromise(session.Client())
	emit := func(topic string, partition int32, key, value []byte) {
		session.Produce(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: key, Value: value}, sent.Promise())
	}
	var err error
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if err == nil {
			err = apply(ctx, state, p, emit)
		}
	})
	if err := errors.Join(err, session.Client().Flush(ctx), sent.Err()); err != nil {
		return err
	}
	committed, err := session.End(ctx, kgo.TryCommit)
	if !committed {
		state.drop(ctx, nil, nil)
	}
	return err
}

func apply(ctx context.Context, state *store, p kgo.FetchTopicPartition, emit func(topic string, partition int32, key, value []byte)) error {
	held, err := state.load(ctx, p.Partition)
	if err != nil {
		return err
	}
	changed := accounts{}
	for _, record := range p.Records {
		var paid payment
		if err := json.Unmarshal(record.Value, &paid); err != nil {
			return fmt.Errorf("partition %d, offset %d: %w", p.Partition, record.Offset, err)
		}
		key := string(record.Key)
		a := held[key]
		a.Seq, a.Cents = a.Seq+1, a.Cents+paid.Cents
		held[key], changed[key] = a, a
		value, err := json.Marshal(balance{paid.ID, a})
		if err != nil {
			return err
		}
		emit(*output, p.Partition, record.Key, value)
	}
	for key, a := range changed {
		value, err := json.Marshal(a)
		if err != nil {
			return err
		}
		emit(state.changelog, p.Partition, []byte(key), value)
	}
	return nil
}
