package main

import (
	"context"
	"errors"
	"time"
)

func idle(ctx context.Context, t *trial) error {
	return t.deployWarm(ctx, deployment{}, func(ctx context.Context, tr *traffic) error {
		if err := sleep(ctx, time.Second); err != nil { // for the last transaction's markers
			return err
		}
		if err := tr.measureIdle(ctx, "idle"); err != nil {
			return err
		}
		stop := tr.workers[0].scrape(ctx)
		return errors.Join(tr.measureIdle(ctx, "scraped"), stop())
	})
}

func (f *fleet) measureIdle(ctx context.Context, under string) error {
	w := f.workers[0]
	topics, err := f.topics(ctx)
	if err != nil {
		return err
	}
	activity := func() (written int, commits float64, err error) {
		if written, err = f.written(ctx, topics...); err == nil {
			commits, _, err = w.commits(ctx)
		}
		return written, commits, err
	}
	writtenBefore, commitsBefore, err := activity()
	if err != nil {
		return err
	}
	lasting, used := f.lasting(10*time.Second), w.usage()
	if err := sleep(ctx, lasting); err != nil {
		return err
	}
	used = w.usage() - used
	written, commits, err := activity()
	f.record(under, figures{"core": 100 * used.Seconds() / lasting.Seconds(), "written": float64(written - writtenBefore), "commits": commits - commitsBefore})
	return err
}
