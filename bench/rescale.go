package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// rescale times --rescale from 12 partitions to 18, beside a restore of the same state.
func rescale(ctx context.Context, t *trial) error {
	if err := t.rescaleState(ctx, "small", t.count(eventState)); err != nil {
		return err
	}
	return t.rescaleState(ctx, "large", t.count(10*eventState))
}

func (t *trial) rescaleState(ctx context.Context, under string, state int) error {
	p := payments{count: state, accounts: state}
	return t.deployLive(ctx, p.accounts, deployment{}, func(ctx context.Context, tr *traffic) error {
		if err := tr.buildState(ctx, p, true, "a"); err != nil {
			return err
		}
		if err := tr.measureEvent(ctx, under+"/lost", event{"lost", restartOnly(false)}); err != nil {
			return err
		}
		if err := tr.stopAndGrow(ctx); err != nil {
			return err
		}
		measured, err := tr.measureRescale(ctx)
		if err != nil {
			return err
		}
		tr.record(under, measured)
		// More payments show that the state has moved whole.
		if _, err := tr.start("b", false); err != nil {
			return err
		}
		p.count += state / 10
		if err := tr.produce(ctx, tr.input, p.records(tr.ledger)); err != nil {
			return err
		}
		return tr.drain(ctx)
	})
}

func (tr *traffic) stopAndGrow(ctx context.Context) error {
	if err := tr.newest().stop(ctx, tr.patience); err != nil {
		return err
	}
	tr.removeMembers(ctx)
	grown, err := tr.admin.UpdatePartitions(ctx, partitions*3/2, tr.input)
	if err = errors.Join(err, grown.Error()); err != nil {
		return err
	}
	return sleep(ctx, time.Second) // The new partitions get leaders.
}

func (tr *traffic) measureRescale(ctx context.Context) (figures, error) {
	tr.flags = []string{"--rescale"}
	defer func() { tr.flags = nil }()
	began := time.Now()
	w, err := tr.start("rescale", false)
	if err != nil {
		return nil, err
	}
	err = await(ctx, "the rescale", 10*tr.patience, func() (int, bool) {
		w.usage()
		return 0, !w.running()
	})
	if err == nil && !w.cmd.ProcessState.Success() {
		err = fmt.Errorf("--rescale ended with %v", w.cmd.ProcessState)
	}
	return figures{"took": time.Since(began).Seconds(), "memory": w.peak}, err
}
