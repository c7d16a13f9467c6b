package worker

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/commit"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/groupflags"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/preflight"
	"github.com/lockstep-streams/lockstep/internal/progress"
	"github.com/lockstep-streams/lockstep/internal/restore"
	"github.com/lockstep-streams/lockstep/internal/takeover"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// leavePatience bounds the goodbye to brokers that may be gone.
	leavePatience = 3 * time.Second

	// Input that trickles in is fetched this often, unless commits set the time, and a standby's changelog this often.
	inputPace   = 4 * time.Millisecond
	standbyPace = 100 * time.Millisecond
)

// worker is one life of the local database. Damage to that ends it, and Run starts another.
type worker struct {
	process *process
	db      *state.DB
	client  *kgo.Client // for everything but the group, fetching and transactions
	group   *txn.Group
	member  *coordinator.Member

	inputs, restores, standbys *fetch.Fetcher

	layouts    *layout.Keeper
	purger     *layout.Purger
	restorer   *restore.Restorer
	globals    *restore.Globals
	upstream   *progress.Watcher
	untilEnd   *untilEnd // nil unless the job runs until the end
	committer  *commit.Committer
	beat       commit.Beat
	supervisor *supervisor
	rollout    *rollout

	excludesFirstRelease bool

	// stopCtx is done once something has called stop, with the cause.
	stopCtx context.Context
	stop    context.CancelCauseFunc
}

// runWorker runs one worker on the directory's database.
func runWorker(ctx context.Context, p *process) (err error) {
	w := &worker{process: p, beat: commit.Beat{Interval: p.config.CommitInterval}}
	w.stopCtx, w.stop = context.WithCancelCause(context.Background())
	defer w.stop(nil)
	w.db, err = state.Open(p.dir.Database(), state.Options{DiskCacheBytes: p.budget.pebble, CacheBytes: p.budget.cache, Logger: p.log, Failed: w.stop})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, w.db.Close()) }()

	watching, stopWatching := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() { p.network.Run(watching) })
	defer watcher.Wait()
	defer stopWatching()

	// Each fetcher gets a client of its own, so that no parked request delays another.
	var clients [4]*kgo.Client
	for i := range clients {
		clients[i], err = kgo.NewClient(p.network.Options()...)
		if err != nil {
			return err
		}
		defer clients[i].Close()
	}
	w.client = clients[0]
	w.group = &txn.Group{Name: p.job.Name, Client: w.client, OnFence: func(id string) {
		p.log.Info("fenced the open transaction of a worker that is gone", "transactional_id", id)
	}}
	setback := func(err error) { p.trouble.Report("a partition is held up", err) }
	rack := ""
	if p.config.ReadFromRack {
		rack = p.config.Rack
	}
	w.inputs = fetch.New(clients[1], fetch.Options{
		Budget: p.budget.fetched, Pace: inputPace, CommitAfter: w.beat.After, ConfirmEnds: true, Rack: rack, Setback: setback,
	})
	defer w.inputs.Close()
	w.restores = fetch.New(clients[2], fetch.Options{Budget: p.budget.fetched, Rack: rack, Setback: setback})
	defer w.restores.Close()
	w.standbys = fetch.New(clients[3], fetch.Options{Budget: p.budget.fetched / 2, Pace: standbyPace, Rack: rack, Setback: setback})
	defer w.standbys.Close()

	if err := w.prepare(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	return w.run(ctx)
}

// prepare checks and creates the job's topics, before the worker disturbs the group.
func (w *worker) prepare(ctx context.Context) (err error) {
	p := w.process
	w.layouts, err = layout.NewKeeper(ctx, layout.Config{
		Job: p.job, Group: w.group, Fetcher: w.restores, SkipsHistory: p.config.skipsHistory(), Log: p.log, Trouble: p.trouble,
	})
	if err != nil {
		return err
	}
	w.excludesFirstRelease, err = failure.RetryUntilFatal(ctx, p.trouble.Setbacks("cannot tell who runs the job; retrying"), func() (bool, error) {
		return preflight.ExcludesFirstRelease(ctx, w.client, p.job)
	})
	if err != nil {
		return err
	}
	w.rollout = &rollout{
		outline: p.job.Plan.Outline(), log: p.log, trouble: p.trouble,
		check: func(ctx context.Context) (bool, error) { return preflight.Check(ctx, w.client, p.job) },
	}
	w.purger = w.layouts.NewPurger()
	w.restorer = restore.New(restore.Config{
		Cluster: w.layouts.Current().Cluster, Job: p.job.Name, DB: w.db, Client: w.client, Restores: w.restores, Standbys: w.standbys,
		BufferBytes: p.budget.restore, TopicReplaced: w.layouts.TopicReplaced, Trouble: p.trouble,
		OnOpenTransaction: func(ctx context.Context) error { return takeover.TryFenceNonMembers(ctx, w.group) },
	})
	topic := func(name string) topics.Info { return w.layouts.Current().Topics[name] }
	w.globals = w.restorer.NewGlobals(p.job.Plan.Globals, topic, p.budget.globals, p.log)
	followed := progress.Job{Naming: w.layouts.Current().Job.Naming(), Plan: p.job.Plan, Bound: w.layouts.Bound, UntilEnd: p.config.UntilEnd}
	w.upstream = progress.NewWatcher(progress.NewTracker(followed, &progress.Kafka{Group: w.group}, time.Now))
	if p.config.UntilEnd {
		w.untilEnd = newUntilEnd(w.layouts.Current, w.group, p.trouble)
		return w.untilEnd.readEnds(ctx)
	}
	return nil
}

// run supervises the tasks, with everything that they need running in the background.
func (w *worker) run(ctx context.Context) error {
	p := w.process
	background, cancel := context.WithCancel(context.Background())
	defer cancel()
	w.supervisor = w.newSupervisor()
	if err := w.join(background); err != nil {
		return err
	}
	defer w.member.Close()
	w.committer = w.newCommitter()
	p.current.Store(w)
	defer p.current.Store(nil)

	neighbours := peers.Watcher{
		Member: w.member, Own: p.peerPort, KeepsMembership: p.config.InstanceID != "", SessionTimeout: p.config.SessionTimeout, Log: p.log,
	}
	var services sync.WaitGroup
	for _, service := range []func(context.Context) error{
		w.awaitMember, w.committer.Run, w.globals.Run, w.watchUpstream, w.watchLayout, neighbours.Run, w.untilEnd.run, w.purger.Run, w.awaitRollout,
	} {
		services.Go(func() {
			if err := service(background); err != nil && background.Err() == nil {
				w.stop(err)
			}
		})
	}
	keepMembership := w.supervisor.run(ctx, w.member, w.committer.Epoch)
	cancel()
	services.Wait()
	w.supervisor.awaitHandlers()

	cause := context.Cause(w.stopCtx)
	w.leave(cause, keepMembership)
	return cause
}

// leave frees what the worker holds in Kafka, so that its successors need not wait for any timeout.
func (w *worker) leave(cause error, keepMembership bool) {
	p := w.process
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	hasTwin := errors.Is(cause, coordinator.ErrTwin)
	if w.committer.MayBeOpen() && !hasTwin {
		if err := txn.Fence(ctx, w.client, txn.ID(p.job.Name, p.instance)); err != nil {
			p.log.Warn("could not abort the last transaction; it will time out", "error", err)
		}
	}
	if !keepMembership && !hasTwin && !errors.Is(cause, state.ErrDamaged) {
		if err := w.member.Leave(ctx); err != nil {
			p.log.Warn("could not leave the group; its session will run out", "error", err)
		}
	}
	w.purger.Purge(ctx)
}

// join starts the worker's group member, which runs until ctx ends.
func (w *worker) join(ctx context.Context) (err error) {
	p := w.process
	w.member, err = coordinator.Join(ctx, coordinator.Config{
		Group: p.job.Name, Instance: p.instance, Client: p.network.Options(), SessionTimeout: p.config.SessionTimeout,
		Features: featureNames(), Outline: w.rollout.outline, ExcludeFirstRelease: w.excludesFirstRelease,
		Report: w.supervisor.report, OnRound: p.metrics.Round, Logger: p.log,
	})
	return err
}

func (w *worker) awaitMember(context.Context) error {
	return groupflags.Explain(w.member.Wait(), w.process.config.SessionTimeout)
}

func (w *worker) awaitRollout(ctx context.Context) error { return w.rollout.run(ctx, w.member) }

func (w *worker) watchLayout(ctx context.Context) error {
	return w.layouts.Watch(ctx, func() {
		w.untilEnd.layoutChanged()
		w.supervisor.wakeUp()
		w.member.RequestRound(coordinator.CauseLayout)
	})
}

// watchUpstream keeps the tasks told of how far earlier stages have come.
func (w *worker) watchUpstream(ctx context.Context) error {
	setback := w.process.trouble.Setbacks("cannot tell how far earlier stages have come; retrying")
	return w.upstream.Run(ctx, func(err error) error {
		if failure.IsFatal(err) {
			return err
		}
		if ctx.Err() == nil {
			setback(err)
		}
		return nil
	})
}

func (w *worker) newSupervisor() *supervisor {
	p := w.process
	s := &supervisor{
		config: p.config, address: p.peerPort.Address, layout: w.layouts.Current, untilEnd: w.untilEnd, resumes: w.rollout.resumes.Load,
		stopCtx: w.stopCtx, stop: w.stop, log: p.log,
		copies: &copyCollector{db: w.db, dir: p.dir, restorer: w.restorer, globals: w.globals, keepFor: p.config.KeepCopies, log: p.log, trouble: p.trouble},
		wake:   make(chan struct{}, 1), roles: map[coordinator.TaskID]*role{},
	}
	s.roleEnv = &roleEnv{
		job: p.job, deadLetters: p.config.DeadLetterErrors, maxCallBytes: p.budget.perCall,
		callMemory: calls.NewBudget(p.budget.slowSteps), callPatience: p.config.DrainTimeout / 4,
		layouts: w.layouts, restorer: w.restorer, globals: w.globals, inputs: w.inputs, searches: w.restores, upstream: w.upstream, untilEnd: w.untilEnd,
		takeovers: takeover.NewKafka(takeover.Config{
			Group: w.group, Restorer: w.restorer, Layout: w.layouts.Current, StartLatest: p.config.StartLatest, StartAt: p.config.StartAt,
		}),
		cores:   make(chan struct{}, runtime.GOMAXPROCS(0)),
		allRead: w.allRead,
		metrics: p.metrics, log: p.log, trouble: p.trouble, stop: w.stop, onChange: s.wakeUp,
	}
	return s
}

func (w *worker) newCommitter() *commit.Committer {
	p := w.process
	return commit.New(commit.Config{
		Member: w.member, Open: w.openProducer, Beat: &w.beat, MaxBytes: p.budget.finished,
		TopicsVersion: func() uint64 { return w.layouts.Current().Version }, StartCountCheck: w.layouts.StartCountCheck,
		Stop: w.stop, StopCtx: w.stopCtx, Log: p.log, Trouble: p.trouble,
		OnChange: w.supervisor.wakeUp, OnOutcome: p.metrics.Outcome, OnFailure: w.layouts.Catalog.InvalidateLimits,
		OnCommitted: func(id coordinator.TaskID, work *task.Work) {
			p.metrics.Committed(id.Stage, work.Counts)
			w.purger.Committed(w.layouts.Current().Stages[id.Stage].Spec, id.Partition, work.Inputs)
		},
	})
}

func (w *worker) openProducer(ctx context.Context, throttles kgo.HookBrokerThrottle) (commit.Producer, error) {
	p := w.process
	return failure.RetryUntilFatal(ctx, p.trouble.Setbacks("cannot start transactions; retrying"), func() (commit.Producer, error) {
		connect := append(p.network.Options(), kgo.WithHooks(throttles))
		return txn.Open(ctx, txn.Config{Group: p.job.Name, Instance: p.instance, Client: connect, MaxBatchBytes: w.layouts.Catalog.BatchBytes})
	})
}
