package runner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/network"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	stageName = "source"
	// kafkaPatience bounds a request that the source can do without.
	kafkaPatience = 3 * time.Second
	// reviewEvery is how often the tables' definitions, the topics and the slot are looked at.
	reviewEvery = 2 * time.Second
	// fetchBudget is what is read ahead of the stored position.
	fetchBudget = 1 << 20
)

// sourceWorker is one worker of one source.
type sourceWorker struct {
	Source
	config  worker.Config
	log     *slog.Logger
	trouble *failure.Log
	server  catalog.Server

	host    *beside.Worker   // nil unless it runs
	metrics *observe.Metrics // likewise
	task    atomic.Pointer[task]

	network *network.Network
	client  *kgo.Client
	fetcher *fetch.Fetcher
	offsets *txn.Group
}

func (s Source) newWorker(config worker.Config) (w *sourceWorker, err error) {
	w = &sourceWorker{Source: s, config: config, log: config.Logger.With("source", s.Name)}
	w.trouble = failure.NewLog(w.log)
	w.server, err = catalog.NewServer(s.URL, s.slot())
	return w, err
}

// connected calls use while the worker has its Kafka clients.
func (w *sourceWorker) connected(use func() error) (err error) {
	options := w.config.ClientOptions(w.trouble)
	if w.metrics != nil {
		options = append(options, kgo.WithHooks(w.metrics.KafkaHook))
	}
	if w.network, err = network.New(options, w.log); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() { w.network.Run(ctx) })

	if w.client, err = kgo.NewClient(w.network.Options()...); err != nil {
		return err
	}
	defer w.client.Close()
	fetching, err := kgo.NewClient(w.network.Options()...)
	if err != nil {
		return err
	}
	defer fetching.Close()
	w.fetcher = fetch.New(fetching, fetch.Options{Budget: fetchBudget, Setback: func(err error) { w.trouble.Report("the position is held up", err) }})
	defer w.fetcher.Close()
	w.offsets = &txn.Group{Name: w.group(), Client: w.client}
	return use()
}

// persist calls try until it succeeds, fails for good or ctx ends.
func (w *sourceWorker) persist(ctx context.Context, try func(context.Context) error) error {
	report := func(err error) { w.trouble.Report("retrying", err) }
	_, err := failure.RetryUntilFatal(ctx, report, func() (struct{}, error) { return struct{}{}, try(ctx) })
	return err
}

func (s Source) createTopics(ctx context.Context, config worker.Config) error {
	w, err := s.newWorker(config)
	if err != nil {
		return err
	}
	return w.connected(func() error { return w.persist(ctx, w.provideTopics) })
}

func (s Source) run(ctx context.Context, config worker.Config) error {
	w, err := s.newWorker(config)
	if err != nil {
		return err
	}
	self := beside.Identity(config.StateDir, s.group(), config.InstanceID)
	defer self.Release()
	w.host = &beside.Worker{
		Config: config, Group: s.group(), Instance: self.Instance, Log: w.log, Stage: stageName, Topic: s.positionTopic(),
		Partitions: func() int32 { return 1 }, Tasks: w.accounts,
	}
	w.host.Stopped, w.host.Stop = context.WithCancelCause(context.Background())
	defer w.host.Stop(nil)
	gauges := newGauges(w)
	metrics, stopObserving, err := w.host.Observe(ctx, gauges)
	if err != nil {
		return err
	}
	defer stopObserving()
	w.metrics = metrics

	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stopWatching()
	watcher.Go(func() { gauges.watchSlot(watching) })
	return w.connected(func() error {
		if err := w.persist(ctx, w.provideTopics); err != nil {
			return err
		}
		return w.host.Serve(ctx, beside.Duties{Client: w.client, Options: w.network.Options(), Task: w.runTask})
	})
}
