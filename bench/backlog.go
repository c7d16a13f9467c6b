package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// warmShare is the part of a backlog that is left out of the figures.
	warmShare = 0.3
	// quickBacklog is how long a backlog that is cut short may run.
	quickBacklog = time.Minute
)

// A mark is the moment at which a commit was first seen.
type mark struct {
	at      time.Time
	records int
	used    time.Duration // processor time
}

// A backlog is work that waits for a worker.
type backlog struct {
	records      int
	progress     func() (records int, err error) // reaches records when all is committed
	scraped      bool
	checkpointed bool // progress shows only at Flink's checkpoints
}

// timeBacklog starts one worker, and follows it until it has committed the backlog or is cut short.
func (f *fleet) timeBacklog(ctx context.Context, b backlog) (_ figures, err error) {
	runtime.GC() // rather now than beside the worker
	w, err := f.start("only", false)
	if err != nil {
		return nil, err
	}
	marks, warm := []mark{{at: time.Now()}}, false
	finishProfile, stopScraping := func() {}, func() error { return nil }
	defer func() {
		finishProfile()
		err = errors.Join(err, stopScraping())
	}()
	err = await(ctx, "the backlog", f.patience, func() (int, bool) {
		records, err := b.progress()
		if err != nil {
			f.fail(err)
		}
		if records <= marks[len(marks)-1].records {
			return records, false
		}
		marks = append(marks, mark{time.Now(), records, w.usage()})
		if !warm && float64(records) >= warmShare*float64(b.records) {
			warm, finishProfile = true, f.startProfile(ctx, w)
			if b.scraped {
				stopScraping = w.scrape(ctx)
			}
		}
		return records, records == b.records || f.cutsShort() && time.Since(marks[0].at) > f.lasting(quickBacklog)
	})
	if err != nil {
		return nil, err
	}
	if done := marks[len(marks)-1].records; done < b.records {
		f.result.Note = fmt.Sprintf("cut short after %s records, while its state was still smaller", humanize.Comma(int64(done)))
	}
	if b.checkpointed {
		marks = fullCheckpoints(marks)
	}
	measured := throughput(marks)
	measured["memory"] = w.peak
	return measured, nil
}

// fullCheckpoints keeps one mark for each checkpoint, whose subtasks commit their offsets a moment apart. It drops the
// last checkpoint, for which the job has waited idle, unless the backlog is too small to do without it.
func fullCheckpoints(marks []mark) []mark {
	const moment = 300 * time.Millisecond
	var full []mark
	for i, m := range marks[:len(marks)-1] {
		if i == 0 || marks[i+1].at.Sub(m.at) > moment {
			full = append(full, m)
		}
	}
	if len(full) < 3 {
		return marks
	}
	return full
}

// throughput leaves out what came before the first mark past warmShare. Marks start with that of the launch.
func throughput(marks []mark) figures {
	last := marks[len(marks)-1]
	i := slices.IndexFunc(marks, func(m mark) bool { return float64(m.records) >= warmShare*float64(last.records) })
	first := marks[min(i, len(marks)-2)] // a tiny backlog may take a single commit
	records := float64(last.records - first.records)
	return figures{
		"rate":    records / last.at.Sub(first.at).Seconds(),
		"cpu":     float64((last.used - first.used).Microseconds()) / records,
		"seconds": last.at.Sub(marks[0].at).Seconds(),
	}
}

// ledgerBacklog times a job that answers payments, then checks every output, and records the figures under a name.
func (t *trial) ledgerBacklog(ctx context.Context, under string, p payments, d deployment) error {
	ledger, err := t.preloadPayments(ctx, p)
	if err != nil {
		return err
	}
	d.input, d.partitions, d.settings = p.topic(), p.partitions, streamsThroughput
	return t.deploy(ctx, d, func(ctx context.Context, f *fleet) error {
		progress := func() (int, error) {
			records, _, err := f.committed(ctx)
			return records, err
		}
		measured, err := f.timeBacklog(ctx, backlog{p.count, progress, t.scenario.scraped, t.onFlink()})
		if err != nil {
			return err
		}
		committed := p.count
		if t.cutsShort() {
			if err := f.workers[0].stop(ctx, t.patience); err != nil {
				return err
			}
			if committed, err = progress(); err != nil {
				return err
			}
		}
		if !t.onFlink() { // It commits its outputs apart from its offsets, and may not have yet.
			f.workers[0].kill()
		}
		t.record(under, measured)
		checker := ledger.NewChecker()
		if err := t.readAll(ctx, f.output, checker.Observe); err != nil {
			return err
		}
		return judge(checker.Report(), committed)
	})
}

// backlogOf is the scenario in which the job works through so many payments.
func backlogOf(count, accounts, partitions int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.ledgerBacklog(ctx, "", payments{count: t.count(count), accounts: t.count(accounts), partitions: partitions}, deployment{})
	}
}

func skewedBacklog(ctx context.Context, t *trial) error {
	return t.ledgerBacklog(ctx, "", payments{count: t.count(10_000_000), accounts: t.count(10_000_000), partitions: partitions, skewed: true}, deployment{})
}

// shortBacklog is enough for a comparison of Lockstep with itself.
func (t *trial) shortBacklog() payments {
	return payments{count: t.count(2_000_000), accounts: t.count(100_000), partitions: partitions}
}

func longBacklog(ctx context.Context, t *trial) error {
	p := t.shortBacklog()
	if err := t.ledgerBacklog(ctx, "small", p, deployment{}); err != nil {
		return err
	}
	p.count *= 10
	return t.ledgerBacklog(ctx, "large", p, deployment{})
}

// pending is the scenario in which every account has a timer or a window.
func pending(kind string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		d := deployment{flags: []string{"--kind", kind}}
		p := payments{count: t.count(3_000_000), accounts: t.count(100_000), partitions: partitions, everyAccount: true}
		if err := t.ledgerBacklog(ctx, "small", p, d); err != nil {
			return err
		}
		p.accounts *= 10
		return t.ledgerBacklog(ctx, "large", p, d)
	}
}

func cores(ctx context.Context, t *trial) error {
	p := payments{count: t.count(100_000), accounts: t.count(100_000), partitions: partitions}
	for _, n := range []string{"1", "2"} {
		if err := t.ledgerBacklog(ctx, n, p, deployment{flags: []string{"--kind", "heavy"}, env: []string{"GOMAXPROCS=" + n}}); err != nil {
			return err
		}
	}
	return nil
}
