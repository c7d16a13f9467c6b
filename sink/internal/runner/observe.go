package runner

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/httpapi"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/status"
	jobtask "github.com/lockstep-streams/lockstep/internal/task"
)

// asJob is the sink as the monitor and the status page see it.
func (w *sinkWorker) asJob() (*graph.Plan, error) {
	b := graph.NewBuilder(w.config.Job)
	stage := b.Stage(stageName)
	b.Input(stage, w.topic, nil)
	b.Step(stage, "sink", w.config.Job, b.Step(stage, "from", w.topic))
	return b.Build()
}

// observe serves a job's metrics, probes and status page for the sink, and returns the function that ends them.
func (w *sinkWorker) observe(ctx context.Context) (stop func(), err error) {
	plan, err := w.asJob()
	if err != nil {
		return nil, err
	}
	port, err := httpapi.Open(ctx, w.config.HTTP, w.config.Advertise, w.log)
	if err != nil {
		return nil, err
	}
	w.peer = &peers.Port{Job: w.group, Instance: w.instance, Address: port.Advertised}
	monitor := observe.NewMonitor(observe.Config{
		Job: w.group, Instance: w.instance, Address: port.Advertised, Rack: w.config.Rack, Plan: plan, StuckAfter: w.config.StuckAfter,
		Look: func() *observe.Snapshot { return w.snapshot(plan) },
	})
	if w.metrics, err = observe.NewMetrics(monitor, w.config.Registerer); err != nil {
		port.Release()
		return nil, err
	}
	toPeers := status.NewClient()
	asking := *toPeers
	asking.Transport = aboutGroup{w.group, toPeers.Transport}
	api := httpapi.API{
		Port: port.Port, Monitor: monitor, Metrics: w.metrics, Overview: observe.NewOverview(monitor, &asking, true), Peer: w.peer, Pprof: w.config.Pprof,
	}
	part := api.Part()
	part.Clash = func() {
		w.stop(fmt.Errorf("the program runs another job or sink named %s, and each would get only some partitions: give this one another Options.Name", w.group))
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { monitor.Run(ctx) })
	running.Go(func() { port.Serve(ctx, part) })
	return func() {
		cancel()
		running.Wait()
		toPeers.CloseIdleConnections()
		w.metrics.Close()
	}, nil
}

// aboutGroup asks peers about the sink, and not about the job that shares their port.
type aboutGroup struct {
	group string
	next  http.RoundTripper
}

func (a aboutGroup) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	query := r.URL.Query()
	query.Set("job", a.group)
	r.URL.RawQuery = query.Encode()
	return a.next.RoundTrip(r)
}

func (w *sinkWorker) snapshot(plan *graph.Plan) *observe.Snapshot {
	member := w.member.Load()
	if member == nil {
		return nil
	}
	view, _ := member.View()
	stages := map[string]*layout.Stage{stageName: {Spec: plan.Stages[0], Partitions: w.known.Load().input.Partitions}}
	s := &observe.Snapshot{
		View: view, Client: w.client, Stopping: w.stopCtx.Err() != nil, Draining: w.draining.Load(),
		Layout: &layout.Layout{Job: layout.Job{Name: w.group, Plan: plan}, Stages: stages},
	}
	for _, t := range w.running() {
		s.Tasks = append(s.Tasks, t.account())
	}
	slices.SortFunc(s.Tasks, func(a, b observe.Task) int { return int(a.Status.Partition - b.Status.Partition) })
	return s
}

func (t *task) account() observe.Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	account := observe.Task{Status: status.Task{Stage: stageName, Partition: t.id.Partition, State: status.Starting, Waiting: t.waiting}}
	if t.waiting != "" {
		account.Status.WaitingSeconds = time.Since(t.waitingSince).Seconds()
	}
	if len(t.lanes) == 0 {
		return account
	}
	account.Status.State, account.Status.Warm = status.Running, true
	account.Running = &observe.Running{Done: t.done.Load(), Progress: jobtask.Progress{Watermark: jobtask.Never, Timestamp: t.timestamp.Load()}}
	for _, l := range t.lanes {
		account.Running.Inputs = append(account.Running.Inputs, observe.Input{Topic: l.topic.Name, Committed: l.next.Load(), Ends: l.cursor.Ends()})
	}
	return account
}
