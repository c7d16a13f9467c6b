package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
	"github.com/lockstep-streams/lockstep/internal/mockservice"
	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

const (
	callTime       = 50 * time.Millisecond
	callPartitions = 4
	callsInFlight  = 64 // of each task
)

var callLoad = load{spread: 1_000}

// scoring returns a deployment of screening with a service of its own.
func (t *trial) scoring(trouble mockservice.Trouble, flink ...string) (d deployment, closeService func()) {
	service := httptest.NewServer(&mockservice.Scorer{Trouble: trouble})
	d = deployment{partitions: callPartitions, inputPartitions: callPartitions, flags: []string{"--score-url", service.URL}}
	d.flink = append([]string{"score-url=" + service.URL, fmt.Sprint("parallelism.default=", callPartitions)}, flink...)
	return d, service.Close
}

// callsBacklog follows the outputs, since Flink commits the offsets of records whose calls are still in flight.
func callsBacklog(ctx context.Context, t *trial) error {
	trouble := mockservice.Trouble{Delay: callTime, SlowEvery: 500, SlowDelay: time.Second, FailEvery: 1000}
	p := payments{count: t.count(200_000), accounts: t.count(100_000), partitions: callPartitions}
	ledger, err := t.preloadPayments(ctx, p)
	if err != nil {
		return err
	}
	d, closeService := t.scoring(trouble, "execution.buffer-timeout.interval=5ms")
	defer closeService()
	d.input = p.topic()
	return t.deploy(ctx, d, func(ctx context.Context, f *fleet) error {
		checker := ledger.NewChecker()
		reader, err := oracle.Follow(f.output, func(r *kgo.Record) { checker.Observe(r.Key, r.Value) }, t.seeds())
		if err != nil {
			return err
		}
		defer reader.Close()
		measured, err := f.timeBacklog(ctx, backlog{records: p.count, progress: func() (int, error) { return int(checker.Report().Answered), nil }})
		if err := errors.Join(err, checker.Report().Err()); err != nil {
			return err
		}
		meanCall := (callTime*499 + trouble.SlowDelay) / 500
		measured["limit"] = callPartitions * callsInFlight / meanCall.Seconds()
		t.record("", measured)
		return nil
	})
}

// callsDelay also measures the plain ledger, whose delay and the call's are the least that screening could have.
func callsDelay(ctx context.Context, t *trial) error {
	d, closeService := t.scoring(mockservice.Trouble{Delay: callTime}, flinkDelay...)
	defer closeService()
	if err := t.delayAfterWarmUp(ctx, "screening", d); err != nil || t.side != report.Lockstep {
		return err
	}
	screening := t.program
	defer func() { t.program = screening }()
	var err error
	if t.program, err = t.build(ctx, t.side, ledgerJob); err != nil {
		return err
	}
	d.flags = nil
	err = t.delayAfterWarmUp(ctx, "ledger", d)
	t.record("", figures{"added": t.result.Figures["screening/p50"] - t.result.Figures["ledger/p50"] - float64(callTime.Milliseconds())})
	return err
}

func (t *trial) delayAfterWarmUp(ctx context.Context, under string, d deployment) error {
	warmUp := 3 * time.Second
	if t.side == report.Flink {
		warmUp = 40 * time.Second
	}
	return t.deployLive(ctx, t.count(100_000), d, func(ctx context.Context, tr *traffic) error {
		if _, err := tr.start("only", false); err != nil {
			return err
		}
		if err := tr.warm(ctx, callLoad, warmUp); err != nil {
			return err
		}
		return tr.measureDelay(ctx, under, callLoad, 10*time.Second, noPartition)
	})
}
