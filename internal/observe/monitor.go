package observe

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/status"
)

const (
	historySamples = int(5 * time.Minute / status.SampleEvery)
	// endsAge is how old a cursor's knowledge of its partition's end may get before the brokers are asked.
	endsAge = 2 * status.SampleEvery
)

// Config says which worker is observed.
type Config struct {
	Job, Instance, Address, Rack string
	Plan                         *graph.Plan
	StuckAfter                   time.Duration
	// Look returns nil while the worker is starting or stopping.
	Look func() *Snapshot
}

// Monitor knows what only shows over time: rates, rounds, and what has stopped moving.
type Monitor struct {
	config  Config
	started time.Time

	in, out, dead          atomic.Uint64
	committed, uncommitted atomic.Uint64

	stepSeconds *prometheus.CounterVec

	ends     atomic.Pointer[kadm.ListedOffsets]
	verdict  atomic.Pointer[healthVerdict]
	wasReady atomic.Bool

	mu       sync.Mutex
	progress map[coordinator.TaskID]taskProgress // of owned tasks
	history  []status.Sample
	rounds   []status.Round
}

// taskProgress is kept by task and not by role, so that a task that is taken over again and again counts as stalled.
type taskProgress struct {
	offsets, restored int64 // the furthest that it has committed, and restored
	stalled           time.Duration
	saved             int64 // its copy's position
	saving            time.Duration
}

// NewMonitor returns one that has not looked yet.
func NewMonitor(config Config) *Monitor {
	m := &Monitor{config: config, started: time.Now(), stepSeconds: newStepSeconds(config)}
	m.ends.Store(new(kadm.ListedOffsets))
	m.verdict.Store(&healthVerdict{at: m.started})
	return m
}

// Run looks at the worker regularly, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var lister sync.WaitGroup
	defer lister.Wait()
	lister.Go(func() {
		for loop.Sleep(ctx, endsAge) {
			m.listEnds(ctx)
		}
	})
	var in, out uint64
	for last := m.started; loop.Sleep(ctx, time.Until(time.Now().Truncate(status.SampleEvery).Add(status.SampleEvery))); {
		now, inNow, outNow := time.Now(), m.in.Load(), m.out.Load()
		passed := now.Sub(last)
		m.record(status.Sample{
			At: now.Round(status.SampleEvery).Unix(), Lag: m.watch(now, passed),
			In: float64(inNow-in) / passed.Seconds(), Out: float64(outNow-out) / passed.Seconds(),
		})
		last, in, out = now, inNow, outNow
		m.Unready() // So that having been ready does not depend on having been probed.
	}
}

func (m *Monitor) record(s status.Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = appendLatest(m.history, s, historySamples)
}

func (m *Monitor) noteRound(view *coordinator.View, took time.Duration) {
	round := status.Round{
		At: time.Now().UTC(), Cause: string(view.Cause), Seconds: took.Seconds(), Generation: view.Generation, Members: view.Members,
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rounds = appendLatest(m.rounds, round, status.MaxRounds)
}

func appendLatest[T any](list []T, item T, keep int) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-keep)), item)
}

// watch notes which tasks have moved since the last look, judges the worker's health, and returns its lag.
func (m *Monitor) watch(now time.Time, passed time.Duration) (lag int64) {
	passed = min(passed, 2*status.SampleEvery) // A process that was frozen was not stuck.
	progress, verdict := map[coordinator.TaskID]taskProgress{}, &healthVerdict{at: now}
	worker := m.config.Look()
	if worker != nil {
		for id := range worker.View.Owned {
			if at := m.progress[id]; !worker.Finished[id.Stage] { // Only this goroutine writes it.
				at.stalled += passed
				progress[id] = at
			}
		}
	}
	for _, t := range worker.tasks() {
		m.rollMeter(t)
		at, owned := progress[t.id()]
		if !owned {
			continue
		}
		t.Status = m.withLag(t, now)
		at = at.advance(t, passed)
		if at.saving > m.config.StuckAfter {
			verdict.trouble = "the disk has not taken a write for longer than --stuck-after"
		}
		progress[t.id()], lag = at, lag+t.Status.Lag
	}
	m.verdict.Store(verdict)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress = progress
	return lag
}

func (at taskProgress) advance(t Task, passed time.Duration) taskProgress {
	if t.Running == nil {
		if t.Position > at.restored {
			at.restored, at.stalled = t.Position, 0
		}
		at.saving = 0
		return at
	}
	var offsets int64
	for _, in := range t.Running.Inputs {
		offsets += in.Committed
	}
	idle := t.Status.Lag == 0 && t.Status.Waiting == ""
	if idle || offsets > at.offsets || t.Running.Done {
		at.offsets, at.stalled = offsets, 0
	}
	if t.Running.Saved != at.saved || !t.Running.Saving {
		at.saved, at.saving = t.Running.Saved, 0
	} else {
		at.saving += passed
	}
	return at
}

// listEnds keeps lag true for a task that is held up: its queue is full, so it fetches nothing and hears of no new end.
func (m *Monitor) listEnds(ctx context.Context) {
	worker := m.config.Look()
	var topics []string
	for _, t := range worker.tasks() {
		if t.Running == nil {
			continue
		}
		for _, in := range t.Running.Inputs {
			if time.Since(in.Ends.At) > endsAge && !slices.Contains(topics, in.Topic) {
				topics = append(topics, in.Topic)
			}
		}
	}
	var ends kadm.ListedOffsets
	if len(topics) > 0 {
		ctx, cancel := context.WithTimeout(ctx, endsAge)
		defer cancel()
		var err error
		if ends, err = kadm.NewClient(worker.Client).ListEndOffsets(ctx, topics...); err != nil {
			return // The last ends remain the best known.
		}
	}
	m.ends.Store(&ends)
}
