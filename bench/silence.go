package main

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

func frozen(ctx context.Context, t *trial) error {
	return t.live(ctx, "", eventState, history{disks: []string{"a", "b"}, standbys: 1, events: []event{{"freeze", freezeSecond}}})
}

// freezeSecond thaws the worker once the other has caught up, so that the check covers whatever it then tries to commit.
func freezeSecond(ctx context.Context, tr *traffic, measured figures) error {
	process := tr.workers[1].cmd.Process
	if err := process.Signal(freeze); err != nil {
		return err
	}
	if err := tr.awaitBalance(ctx, 1, tr.patience); err != nil {
		return err
	}
	if err := tr.awaitCalm(ctx, time.Second); err != nil {
		return err
	}
	if err := process.Signal(thaw); err != nil {
		return err
	}
	err := tr.awaitBalance(ctx, 2, tr.patience)
	tr.addRemovals(measured)
	return err
}

// saturated keeps two workers with heavy handlers behind, beside a spinning thread for each core.
func saturated(ctx context.Context, t *trial) error {
	d := deployment{flags: []string{"--kind", "heavy", "--standbys", "1"}}
	return t.deployLive(ctx, t.count(100_000), d, func(ctx context.Context, tr *traffic) error {
		if err := tr.startAll(ctx, false, "a", "b"); err != nil {
			return err
		}
		before, err := machineTime()
		if err != nil {
			return err
		}
		start := time.Now()
		if err := tr.saturateFor(ctx, t.saturate, t.count(50_000)); err != nil {
			return err
		}
		after, err := machineTime()
		if err != nil {
			return err
		}
		took := time.Since(start)
		measured := figures{"minutes": took.Minutes(), "idle": 100 * (after.Idle - before.Idle) / took.Seconds() / float64(runtime.NumCPU())}
		err = tr.drain(ctx)
		tr.addRemovals(measured)
		tr.record("", measured)
		return err
	})
}

// saturateFor sends a chunk of payments whenever no more than one is left to answer.
func (tr *traffic) saturateFor(ctx context.Context, lasting time.Duration, chunk int) error {
	var spinners sync.WaitGroup
	defer spinners.Wait()
	spinning, stop := context.WithTimeout(ctx, lasting)
	defer stop()
	for range runtime.NumCPU() {
		spinners.Go(func() {
			for spinning.Err() == nil {
				runtime.Gosched()
			}
		})
	}
	for sent := chunk; ; sent += chunk {
		if err := tr.produce(ctx, tr.input, payments{count: sent}.records(tr.ledger)); err != nil {
			return err
		}
		err := await(ctx, "outputs", tr.patience, func() (int, bool) {
			verdict := tr.checker.Report()
			return int(verdict.Answered), int(verdict.Lost) <= chunk || verdict.Broken()
		})
		if err != nil || spinning.Err() != nil {
			return err
		}
	}
}

func machineTime() (procfs.CPUStat, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return procfs.CPUStat{}, err
	}
	stat, err := proc.Stat()
	return stat.CPUTotal, err
}

// addRemovals counts how often a worker has lost its membership, to a peer or to the broker, and how often one was suspected.
func (f *fleet) addRemovals(measured figures) {
	for _, w := range f.workers {
		logged := w.logged()
		measured["removed"] += float64(strings.Count(logged, "lost its membership"))
		measured["suspected"] += float64(strings.Count(logged, "has gone silent"))
	}
}
