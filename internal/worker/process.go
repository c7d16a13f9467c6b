package worker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/httpapi"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/network"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/preflight"
	"github.com/lockstep-streams/lockstep/internal/query"
	"github.com/lockstep-streams/lockstep/internal/statedir"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/state"
)

// maxRebuilds keeps a disk that damages everything from being rebuilt for ever.
const maxRebuilds = 3

// flushPatience is how long a collector of spans that does not answer can delay the exit.
const flushPatience = 3 * time.Second

// process is what lasts for the whole of Run.
type process struct {
	config   Config
	job      layout.Job
	budget   budget
	log      *slog.Logger
	trouble  *failure.Log
	connect  []kgo.Opt
	network  *network.Network // makes the options of each client from connect
	dir      *statedir.Directory
	instance string
	metrics  *observe.Metrics
	peerPort *peers.Port // its address is empty if there is no HTTP port
	current  atomic.Pointer[worker]
}

// Run runs one worker until ctx ends, the job reaches its end, or it must stop.
func Run(ctx context.Context, plan *graph.Plan, config Config) (err error) {
	p, err := newProcess(plan, config)
	if err != nil {
		return err
	}
	p.dir, err = lockDirectory(p.config)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, p.dir.Unlock()) }()
	p.instance = cmp.Or(config.InstanceID, p.dir.Instance())
	stopObserving, err := p.observe(ctx)
	if err != nil {
		return err
	}
	defer stopObserving()
	p.network, err = network.New(p.connect, p.log)
	if err != nil {
		return err
	}
	defer p.flushSpans()
	p.log.Info("starting", "instance", p.instance, "state_dir", p.dir.Path())

	for rebuilds := 0; ; rebuilds++ {
		err := runWorker(ctx, p)
		if !errors.Is(err, state.ErrDamaged) || rebuilds == maxRebuilds {
			return conn.Explain(err)
		}
		p.log.Warn("rebuilding local state from the changelogs", "cause", err)
		if err := p.dir.SetAside(); err != nil {
			return err
		}
	}
}

// flushSpans sends the last spans of a job that is traced. Main exits without running the program's deferred calls.
func (p *process) flushSpans() {
	tracer := task.TracerOf(p.job.Plan)
	if tracer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	if err := tracer.Flush(ctx); err != nil {
		p.log.Warn("the last spans were not sent", "error", err)
	}
}

// PrintPlan is --plan: see [preflight.Print].
func PrintPlan(ctx context.Context, out io.Writer, plan *graph.Plan, config Config) error {
	p, err := newProcess(plan, config)
	if err != nil {
		return err
	}
	connect, err := network.Patient(p.connect)
	if err != nil {
		return err
	}
	return preflight.Print(ctx, out, preflight.Config{Job: p.job, Connect: connect, SkipsHistory: p.config.skipsHistory()})
}

func newProcess(plan *graph.Plan, config Config) (*process, error) {
	config = config.withDefaults()
	config.UntilEnd = config.UntilEnd || plan.Final
	p := &process{config: config, job: layout.Job{Name: config.Job, Plan: plan}, budget: divide(config.Memory, plan), log: config.Logger.With("job", config.Job)}
	p.trouble = failure.NewLog(p.log)
	p.connect = clientOptions(config, p.trouble)
	return p, config.check()
}

// observe starts the monitor, the metrics and the HTTP port, and returns the function that ends them.
func (p *process) observe(ctx context.Context) (stop func(), err error) {
	port, err := httpapi.Open(ctx, p.config.HTTP, p.config.Advertise, p.log)
	if err != nil {
		return nil, err
	}
	p.peerPort = &peers.Port{Job: p.job.Name, Instance: p.instance, Address: port.Advertised}
	monitor := observe.NewMonitor(observe.Config{
		Job: p.job.Name, Instance: p.instance, Address: port.Advertised, Rack: p.config.Rack, Plan: p.job.Plan, StuckAfter: p.config.StuckAfter,
		Look: func() *observe.Snapshot { return p.current.Load().snapshot() },
	})
	p.metrics, err = observe.NewMetrics(monitor, p.config.Registerer)
	if err != nil {
		port.Release()
		return nil, err
	}
	p.connect = slices.Clip(append(p.connect, kgo.WithHooks(p.metrics.KafkaHook)))

	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { monitor.Run(ctx) })
	running.Go(func() { p.serve(ctx, port, monitor) })
	return func() {
		cancel()
		running.Wait()
		p.metrics.Close()
	}, nil
}

func (p *process) serve(ctx context.Context, port *httpapi.Server, monitor *observe.Monitor) {
	toPeers := status.NewClient()
	defer toPeers.CloseIdleConnections()
	queries := query.NewServer(query.Config{
		Job: p.job.Name, Instance: p.instance, Plan: p.job.Plan, Token: p.config.QueryToken, Peers: toPeers, Memory: int64(p.budget.queries),
		Holders: observe.NewOverview(monitor, toPeers, false).Job,
		Local:   func() *query.Local { return p.current.Load().forQueries() },
	})
	api := httpapi.API{
		Port: port.Port, Monitor: monitor, Metrics: p.metrics, Overview: observe.NewOverview(monitor, toPeers, true), Peer: p.peerPort,
		Answer: queries.Answer, QueryToken: p.config.QueryToken, Pprof: p.config.Pprof,
	}
	port.Serve(ctx, api.Part())
}
