package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

// restore times a worker that has lost its disk, beside a bare read of its changelog. All runs share the state, which takes minutes to build.
func restore(ctx context.Context, t *trial) error {
	p := payments{count: t.count(10 * eventState), accounts: t.count(10 * eventState)}
	return t.deployLive(ctx, p.accounts, deployment{}, func(ctx context.Context, tr *traffic) error {
		if err := tr.buildState(ctx, p, true, "a"); err != nil {
			return err
		}
		for range t.runs {
			if err := tr.measureRestore(ctx); err != nil {
				return err
			}
			if err := t.save(); err != nil {
				return err
			}
		}
		return nil
	})
}

// measureRestore reads the changelog both before and after, since the broker may compact it meanwhile. The faster read counts.
func (tr *traffic) measureRestore(ctx context.Context) error {
	before, _, err := tr.readChangelog(ctx)
	if err != nil {
		return err
	}
	finishProfile := func() {}
	err = tr.measureEvent(ctx, "lost", event{"lost", func(ctx context.Context, tr *traffic, measured figures) error {
		if err := restartOnly(false)(ctx, tr, measured); err != nil {
			return err
		}
		finishProfile = tr.startProfile(ctx, tr.newest())
		return nil
	}})
	finishProfile()
	if err != nil {
		return err
	}
	after, records, err := tr.readChangelog(ctx)
	tr.record("", figures{"read": min(before, after).Seconds(), "records": float64(records), "memory": tr.newest().peak})
	return err
}

// readChangelog waits until the worker is at rest. Then it times a consumer that only counts the changelog's committed records.
func (f *fleet) readChangelog(ctx context.Context) (took time.Duration, records int, err error) {
	topics, err := f.topics(ctx)
	if err != nil {
		return 0, 0, err
	}
	changelogs := slices.DeleteFunc(topics, func(topic string) bool { return !strings.HasSuffix(topic, "-changelog") })
	if len(changelogs) != 1 {
		return 0, 0, fmt.Errorf("the job must have one changelog, and has %v", changelogs)
	}
	runtime.GC() // rather now than during the read
	if err := f.awaitRest(ctx, 0, func() {}); err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	start := time.Now()
	reader, err := oracle.Follow(changelogs[0], func(*kgo.Record) { records++ }, f.seeds())
	if err != nil {
		return 0, 0, err
	}
	err = reader.CatchUp(ctx)
	took = time.Since(start)
	reader.Close()
	return took, records, err
}
