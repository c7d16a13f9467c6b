package runner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/network"
	"github.com/lockstep-streams/lockstep/internal/observe"
	jobworker "github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	stageName = "sink"
	// kafkaPatience bounds a request that the sink can do without.
	kafkaPatience = 3 * time.Second
	// fetchPace is the least time between fetches while input trickles in.
	fetchPace = 4 * time.Millisecond
	// fetchShare divides --memory into what is read ahead. The rest is for batches and files, and for the collector's slack.
	fetchShare = 8
)

// sinkWorker is one worker of one sink.
type sinkWorker struct {
	config                 jobworker.Config // Job is the sink's name
	group, topic, instance string
	log                    *slog.Logger
	trouble                *failure.Log

	metrics *observe.Metrics // nil under --plan
	host    *beside.Worker

	network         *network.Network
	client          *kgo.Client
	inputs, lookups *fetch.Fetcher // the second for journals, and for looking back
	offsets         *txn.Group
	committer       committer

	known atomic.Pointer[knownTopics]
	ends  map[string][]int64 // by topic and partition, under UntilEnd

	mu    sync.Mutex
	tasks map[int32]*task
}

func newWorker(config jobworker.Config, group, topic, instance string) *sinkWorker {
	w := &sinkWorker{config: config, group: group, topic: topic, instance: instance, log: config.Logger.With("sink", config.Job), tasks: map[int32]*task{}}
	w.trouble = failure.NewLog(w.log)
	w.host = &beside.Worker{
		Config: config, Group: group, Instance: instance, Log: w.log, Stage: stageName, Topic: topic,
		Partitions: func() int32 { return w.known.Load().input.Partitions }, Tasks: w.accounts,
	}
	w.host.Stopped, w.host.Stop = context.WithCancelCause(context.Background())
	return w
}

// connect makes the worker's clients, and returns the function that closes them.
func (w *sinkWorker) connect() (disconnect func(), err error) {
	options := w.config.ClientOptions(w.trouble)
	if w.metrics != nil {
		options = append(options, kgo.WithHooks(w.metrics.KafkaHook))
	}
	if w.network, err = network.New(options, w.log); err != nil {
		return nil, err
	}
	var clients []*kgo.Client
	closeClients := func() {
		for _, client := range clients {
			client.Close()
		}
	}
	for range 3 { // Each fetcher needs one of its own.
		client, err := kgo.NewClient(w.network.Options()...)
		if err != nil {
			closeClients()
			return nil, err
		}
		clients = append(clients, client)
	}
	reading := fetch.Options{Budget: int(w.config.Memory / fetchShare), Pace: fetchPace, Setback: func(err error) { w.trouble.Report("a partition is held up", err) }}
	if w.config.ReadFromRack {
		reading.Rack = w.config.Rack
	}
	w.client, w.inputs = clients[0], fetch.New(clients[1], reading)
	w.lookups = fetch.New(clients[2], fetch.Options{Budget: reading.Budget / 4, Setback: reading.Setback})
	w.offsets = &txn.Group{Name: w.group, Client: w.client}
	w.committer = committer{turn: make(chan struct{}, 1), open: w.openProducer}

	watching, stopWatching := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() { w.network.Run(watching) })
	return func() {
		w.committer.close()
		w.inputs.Close()
		w.lookups.Close()
		closeClients()
		stopWatching()
		watcher.Wait()
	}, nil
}

// persist calls try until it succeeds, fails for good or ctx ends.
func (w *sinkWorker) persist(ctx context.Context, try func(context.Context) error) error {
	report := func(err error) { w.trouble.Report("retrying", err) }
	_, err := failure.RetryUntilFatal(ctx, report, func() (struct{}, error) { return struct{}{}, try(ctx) })
	return err
}

// serve lands the partitions that the group gives this worker. Each call of attempt is one takeover.
func (w *sinkWorker) serve(ctx context.Context, attempt func(context.Context, *task) error) error {
	return w.host.Serve(ctx, beside.Duties{
		Client: w.client, Options: w.network.Options(), Watch: w.review,
		Task: func(ctx context.Context, member *coordinator.Member, id coordinator.TaskID, tenure coordinator.Tenure) {
			w.runTask(ctx, &task{sinkWorker: w, member: member, id: id, tenure: tenure}, attempt)
		},
	})
}

func (w *sinkWorker) running() (tasks []*task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.tasks {
		tasks = append(tasks, t)
	}
	return tasks
}
