package main

import (
	"context"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

// payments describes an input of the ledger job.
type payments struct {
	count, accounts, partitions int
	everyAccount                bool // the first payments go to each account in turn, so that none is left out
	skewed                      bool // the kth busiest account gets payments in proportion to 1/k, as by Zipf's law
}

func (p payments) topic() string {
	if p.skewed {
		return fmt.Sprintf("bench-skewed-%d-%d-%d", p.count, p.accounts, p.partitions)
	}
	return fmt.Sprintf("bench-payments-%d-%d-%d-%t", p.count, p.accounts, p.partitions, p.everyAccount)
}

func (p payments) newLedger() *oracle.Ledger {
	return oracle.NewLedger(oracle.Config{Accounts: p.accounts, Seed: 1, Size: 100})
}

// records yields the payments that the ledger has yet to make.
func (p payments) records(ledger *oracle.Ledger) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		for n := int(ledger.Sent()); n < p.count; n++ {
			if !yield(kgo.KeySliceRecord(p.next(ledger, n))) {
				return
			}
		}
	}
}

func (p payments) next(ledger *oracle.Ledger, n int) (key, value []byte) {
	if p.everyAccount && n < p.accounts {
		return ledger.NextFor(n)
	}
	if p.skewed {
		return ledger.NextFor(p.skewedAccount(n))
	}
	return ledger.Next()
}

// skewedAccount draws a rank whose logarithm is uniform. A prime scatters the ranks, so that busy accounts are no neighbours on disk.
func (p payments) skewedAccount(n int) int {
	const prime = 1_000_000_007
	uniform := rand.New(rand.NewPCG(1, uint64(n))).Float64()
	rank := int64(math.Pow(float64(p.accounts+1), uniform))
	return int(rank * prime % int64(p.accounts))
}

// preloadPayments returns the ledger that knows the right outputs for p's topic.
func (l *lab) preloadPayments(ctx context.Context, p payments) (*oracle.Ledger, error) {
	if ledger, ok := l.ledgers[p]; ok {
		return ledger, nil
	}
	ledger := p.newLedger()
	if err := l.preload(ctx, p.topic(), p.partitions, p.count, p.records(ledger)); err != nil {
		return nil, err
	}
	for n := int(ledger.Sent()); n < p.count; n++ { // the topic was there already
		p.next(ledger, n)
	}
	l.ledgers[p] = ledger
	return ledger, nil
}

// readAll passes every committed record of a topic to observe.
func (l *lab) readAll(ctx context.Context, topic string, observe func(key, value []byte)) error {
	reader, err := oracle.Follow(topic, func(r *kgo.Record) { observe(r.Key, r.Value) }, l.seeds(), kgo.FetchMaxPartitionBytes(256<<10))
	if err != nil {
		return err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*l.patience)
	defer cancel()
	return reader.CatchUp(ctx)
}

// judge returns nil if the outputs are right, and are as many as the payments whose offsets were committed.
func judge(verdict oracle.Report, committed int) error {
	if verdict.Broken() || verdict.Answered < int64(committed) {
		return verdict.Err()
	}
	if verdict.Answered > int64(committed) {
		return fmt.Errorf("%d payments were answered, but only %d committed", verdict.Answered, committed)
	}
	return nil
}
