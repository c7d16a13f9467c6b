package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

const (
	// eventState is the number of payments before an event, and of the accounts that they may fall on.
	eventState = 1_000_000
	// quickBalance is how long a join that is cut short may take: past the first probing round of Kafka Streams.
	quickBalance = 75 * time.Second
)

// An event disturbs a fleet, and returns when its workers have settled. It may add figures.
type event struct {
	name   string
	strike func(context.Context, *traffic, figures) error
}

// A history is how a fleet starts, and what befalls it.
type history struct {
	disks    []string
	static   bool // the first workers have instance ids
	standbys int
	events   []event
}

func failover(ctx context.Context, t *trial) error {
	return t.live(ctx, "", eventState, history{disks: []string{"a", "b"}, standbys: 1, events: []event{{"kill", killSecond}}})
}

func restart(ctx context.Context, t *trial) error {
	return t.live(ctx, "", eventState, history{disks: []string{"a"}, static: true, events: []event{{"disk", restartOnly(true)}, {"lost", restartOnly(false)}}})
}

func join(ctx context.Context, t *trial) error {
	return t.live(ctx, "", eventState, history{disks: []string{"a"}, events: []event{{"join", addSecond}}})
}

func stopOne(ctx context.Context, t *trial) error {
	return t.live(ctx, "", eventState, history{disks: []string{"a", "b"}, events: []event{{"stop", stopSecond}}})
}

func growth(ctx context.Context, t *trial) error {
	h := history{disks: []string{"a"}, static: true, events: []event{{"lost", restartOnly(false)}, {"join", addSecond}}}
	if err := t.live(ctx, "small/", eventState, h); err != nil {
		return err
	}
	return t.live(ctx, "large/", 10*eventState, h)
}

// buildState starts the workers, and has them answer the payments. They share the tasks before there is any state, so
// that Kafka Streams need not spend minutes on moving it.
func (tr *traffic) buildState(ctx context.Context, p payments, static bool, disks ...string) error {
	if err := tr.startAll(ctx, static, disks...); err != nil {
		return err
	}
	if err := tr.produce(ctx, tr.input, p.records(tr.ledger)); err != nil {
		return err
	}
	return tr.drain(ctx)
}

// live takes a fleet through its history.
func (t *trial) live(ctx context.Context, prefix string, state int, h history) error {
	p := payments{count: t.count(state), accounts: t.count(state)}
	d := deployment{
		flags:    []string{"--standbys", fmt.Sprint(h.standbys)},
		settings: append(slices.Clone(streamsRecovery), fmt.Sprint("num.standby.replicas=", h.standbys)),
	}
	return t.deployLive(ctx, p.accounts, d, func(ctx context.Context, tr *traffic) error {
		if err := tr.buildState(ctx, p, h.static, h.disks...); err != nil {
			return err
		}
		for _, e := range h.events {
			if err := tr.measureEvent(ctx, prefix+e.name, e); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
		if strings.Contains(tr.workers[0].logged(), "wipe out the local state") {
			t.result.Note = "its log says that it wiped its local state after the crash"
		}
		return nil
	})
}

// measureEvent records the longest wait of any payment that was open at the event or due after it.
func (tr *traffic) measureEvent(ctx context.Context, under string, e event) error {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		tr.pace(ctx, steady, math.MaxInt64, stop)
	}()
	measured := figures{}
	from, err := tr.undergo(ctx, e, measured)
	close(stop)
	<-stopped
	if err != nil {
		return err
	}
	if err := tr.drain(ctx); err != nil {
		return err
	}
	measured["wait"] = quantile(tr.waits(from, noPartition), 1).Seconds()
	err = tr.addAborts(ctx, measured)
	tr.record(under, measured)
	return err
}

// undergo strikes between two spells of calm, and returns the index of the first payment that the event could delay.
func (tr *traffic) undergo(ctx context.Context, e event, measured figures) (from int, err error) {
	if err := tr.awaitCalm(ctx, 4*time.Second); err != nil {
		return 0, err
	}
	log.Printf("%s, %s: event %q", tr.scenario.name, tr.side, e.name)
	from, _ = tr.oldestOpen()
	if err := e.strike(ctx, tr, measured); err != nil {
		return 0, err
	}
	return from, tr.awaitCalm(ctx, 2*time.Second)
}

// awaitCalm waits until the payments due within the coming span are answered, and none is a second overdue.
// Progress earns no more patience: a job that cannot keep up would never end the wait.
func (tr *traffic) awaitCalm(ctx context.Context, span time.Duration) error {
	until := tr.now() + tr.lasting(span)
	return await(ctx, "the job to catch up", 2*tr.patience, func() (int, bool) {
		_, due := tr.oldestOpen()
		return 0, due > until && tr.now()-due < time.Second
	})
}

func killSecond(ctx context.Context, tr *traffic, _ figures) error {
	tr.workers[1].kill()
	return tr.awaitBalance(ctx, 1, tr.patience)
}

// restartOnly kills the only worker and starts it again, with its state or without.
func restartOnly(keepDisk bool) func(context.Context, *traffic, figures) error {
	return func(_ context.Context, tr *traffic, _ figures) error {
		w := tr.newest()
		w.kill()
		if !keepDisk {
			// Deleting takes time, which a worker on a new machine would not wait for.
			if err := os.Rename(w.stateDir, fmt.Sprint(w.stateDir, "-lost-", len(tr.workers))); err != nil {
				return err
			}
		}
		_, err := tr.start("a", true)
		return err
	}
}

func addSecond(ctx context.Context, tr *traffic, measured figures) error {
	patience := 6 * tr.patience // Kafka Streams moves two tasks a minute
	if tr.cutsShort() {
		patience = tr.lasting(quickBalance)
	}
	start := time.Now()
	if _, err := tr.start("b", false); err != nil {
		return err
	}
	err := tr.awaitBalance(ctx, 2, patience)
	measured["settled"] = time.Since(start).Seconds()
	if tr.cutsShort() && errors.Is(err, errPatience) {
		tr.result.Capped, err = []string{"join/settled"}, nil
	}
	return err
}

func stopSecond(ctx context.Context, tr *traffic, measured figures) error {
	w := tr.workers[1]
	w.signal(syscall.SIGTERM)
	err := await(ctx, "the worker to exit", tr.patience, func() (int, bool) {
		// Its metrics go with it, so the last reading stands.
		if tr.side == report.Lockstep {
			if _, aborts, err := w.commits(ctx); err == nil {
				measured["aborts"] = aborts
			}
		}
		return 0, !w.running()
	})
	if err != nil {
		return err
	}
	if tr.side == report.Lockstep && !w.cmd.ProcessState.Success() {
		return fmt.Errorf("after SIGTERM the worker ended with %v", w.cmd.ProcessState)
	}
	return tr.awaitBalance(ctx, 1, tr.patience)
}

// addAborts counts the aborts of Lockstep's running workers, since each started.
func (f *fleet) addAborts(ctx context.Context, measured figures) error {
	for _, w := range f.workers {
		if f.side == report.Lockstep && w.running() {
			_, aborts, err := w.commits(ctx)
			if err != nil {
				return err
			}
			measured["aborts"] += aborts
		}
	}
	return nil
}
