package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
)

// steady is the load under which delays and events are measured.
var steady = load{spread: 2_000}

// deployWarm is deployLive with one worker, which has started and answered a second of steady load.
func (t *trial) deployWarm(ctx context.Context, d deployment, use func(context.Context, *traffic) error) error {
	d.settings, d.flink = streamsDelay, flinkDelay
	return t.deployLive(ctx, t.count(100_000), d, func(ctx context.Context, tr *traffic) error {
		if err := tr.startAll(ctx, false, "only"); err != nil {
			return err
		}
		if err := tr.warm(ctx, steady, time.Second); err != nil {
			return err
		}
		return use(ctx, tr)
	})
}

func (tr *traffic) warm(ctx context.Context, l load, lasting time.Duration) error {
	tr.pace(ctx, l, tr.lasting(lasting), nil)
	return tr.drain(ctx)
}

// measureDelay runs a load, and records its delays and the worker's and the broker's processor use.
func (tr *traffic) measureDelay(ctx context.Context, under string, l load, lasting time.Duration, except int32) error {
	from, _ := tr.oldestOpen()
	start, worker := time.Now(), tr.workers[0].usage()
	broker, unknown := processorTime(tr.brokerPID)
	tr.pace(ctx, l, tr.lasting(lasting), nil)
	share := func(used time.Duration) float64 { return 100 * used.Seconds() / time.Since(start).Seconds() }
	measured := figures{"core": share(tr.workers[0].usage() - worker)}
	if after, err := processorTime(tr.brokerPID); errors.Join(unknown, err) == nil {
		measured["broker"] = share(after - broker)
	}
	if err := tr.drain(ctx); err != nil {
		return err
	}
	waits := tr.waits(from, except)
	measured["p50"], measured["p99"] = 1000*quantile(waits, 0.5).Seconds(), 1000*quantile(waits, 0.99).Seconds()
	tr.record(under, measured)
	return nil
}

func delayCurve(ctx context.Context, t *trial) error {
	warmUp := 9 * time.Second // for the broker's sake
	if t.side == report.Streams || t.onFlink() {
		warmUp = time.Minute
	}
	return t.deployWarm(ctx, deployment{}, func(ctx context.Context, tr *traffic) error {
		// The higher load gets the code compiled sooner, and brings nearly every account into the cache.
		if err := errors.Join(tr.warm(ctx, load{spread: t.count(20_000)}, warmUp*2/3), tr.warm(ctx, steady, warmUp/3)); err != nil {
			return err
		}
		for range t.runs {
			for _, rate := range report.Loads {
				lasting := 3 * time.Second
				if rate == steady.spread {
					lasting = 10 * time.Second
				}
				if err := tr.measureDelay(ctx, fmt.Sprint(rate), load{spread: rate}, lasting, noPartition); err != nil {
					return err
				}
			}
			if err := t.save(); err != nil {
				return err
			}
		}
		return nil
	})
}

// steadyDelay measures a fresh worker under one load.
func (t *trial) steadyDelay(ctx context.Context, under string, d deployment, l load, except int32) error {
	return t.deployWarm(ctx, d, func(ctx context.Context, tr *traffic) error {
		return tr.measureDelay(ctx, under, l, 5*time.Second, except)
	})
}

func neighbours(ctx context.Context, t *trial) error {
	hotKey, _ := payments{accounts: 1}.newLedger().NextFor(0)
	hot := int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: hotKey}, partitions))
	err := t.deployWarm(ctx, deployment{}, func(ctx context.Context, tr *traffic) error {
		if err := tr.measureDelay(ctx, "plain", steady, 5*time.Second, hot); err != nil {
			return err
		}
		return tr.measureDelay(ctx, "hot", load{steady.spread, t.count(100_000)}, 5*time.Second, hot)
	})
	if err != nil {
		return err
	}
	return t.steadyDelay(ctx, "slow", deployment{flags: []string{"--kind", "slow"}}, steady, 0)
}

// distance sends the worker, and only the worker, through the proxy. It does so without a delay too, since the proxy
// takes processor time.
func distance(ctx context.Context, t *trial) error {
	p, err := proxy.Start(strings.Split(t.brokers, ",")...)
	if err != nil {
		return err
	}
	defer p.Close()
	for _, added := range []time.Duration{0, 2 * time.Millisecond} {
		p.SetDelay(added)
		if err := t.ledgerBacklog(ctx, added.String(), t.shortBacklog(), deployment{via: p.Addr()}); err != nil {
			return err
		}
		if err := t.steadyDelay(ctx, added.String(), deployment{via: p.Addr()}, steady, noPartition); err != nil {
			return err
		}
	}
	return nil
}

func commitCost(ctx context.Context, t *trial) error {
	if _, err := processorTime(t.brokerPID); err != nil {
		return fmt.Errorf("the broker's processor time needs --broker-pid: %w", err)
	}
	for _, interval := range report.CommitIntervals {
		err := t.deployWarm(ctx, deployment{flags: []string{"--commit-interval", interval}}, func(ctx context.Context, tr *traffic) error {
			before, _, err := tr.workers[0].commits(ctx)
			if err != nil {
				return err
			}
			start := time.Now()
			if err := tr.measureDelay(ctx, interval, steady, 4*time.Second, noPartition); err != nil {
				return err
			}
			after, _, err := tr.workers[0].commits(ctx)
			t.record(interval, figures{"commits": (after - before) / time.Since(start).Seconds()})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
