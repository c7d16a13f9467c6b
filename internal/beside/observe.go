package beside

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/httpapi"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/peers"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// asJob is the sink or source as the monitor and the status page see it.
func (w *Worker) asJob() (*graph.Plan, error) {
	b := graph.NewBuilder(w.Config.Job)
	stage := b.Stage(w.Stage)
	b.Input(stage, w.Topic, nil)
	b.Step(stage, w.Stage, w.Config.Job, b.Step(stage, "from", w.Topic))
	return b.Build()
}

// Observe serves a job's metrics, with any more that are given, and its probes and status page, until stop is called.
func (w *Worker) Observe(ctx context.Context, more ...prometheus.Collector) (metrics *observe.Metrics, stop func(), err error) {
	plan, err := w.asJob()
	if err != nil {
		return nil, nil, err
	}
	port, err := httpapi.Open(ctx, w.Config.HTTP, w.Config.Advertise, w.Log)
	if err != nil {
		return nil, nil, err
	}
	w.peer = &peers.Port{Job: w.Group, Instance: w.Instance, Address: port.Advertised}
	monitor := observe.NewMonitor(observe.Config{
		Job: w.Group, Instance: w.Instance, Address: port.Advertised, Rack: w.Config.Rack, Plan: plan, StuckAfter: w.Config.StuckAfter,
		Look: func() *observe.Snapshot { return w.snapshot(plan) },
	})
	if w.metrics, err = observe.NewMetrics(monitor, w.Config.Registerer, more...); err != nil {
		port.Release()
		return nil, nil, err
	}
	toPeers := status.NewClient()
	asking := *toPeers
	asking.Transport = aboutGroup{w.Group, toPeers.Transport}
	api := httpapi.API{
		Port: port.Port, Monitor: monitor, Metrics: w.metrics, Overview: observe.NewOverview(monitor, &asking, true), Peer: w.peer, Pprof: w.Config.Pprof,
	}
	part := api.Part()
	part.Clash = func() {
		w.Stop(fmt.Errorf("the program runs another job or %s named %s, and each would get only some partitions: give this one another Options.Name", w.Stage, w.Group))
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { monitor.Run(ctx) })
	running.Go(func() { port.Serve(ctx, part) })
	return w.metrics, func() {
		cancel()
		running.Wait()
		toPeers.CloseIdleConnections()
		w.metrics.Close()
	}, nil
}

// aboutGroup asks peers about the sink or source, and not about the job that shares their port.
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

func (w *Worker) snapshot(plan *graph.Plan) *observe.Snapshot {
	member := w.member.Load()
	if member == nil {
		return nil
	}
	view, _ := member.View()
	stages := map[string]*layout.Stage{w.Stage: {Spec: plan.Stages[0], Partitions: w.Partitions()}}
	s := &observe.Snapshot{
		View: view, Client: w.client, Stopping: w.Stopped.Err() != nil, Draining: w.draining.Load(),
		Layout: &layout.Layout{Job: layout.Job{Name: w.Group, Plan: plan}, Stages: stages},
	}
	s.Tasks = w.Tasks()
	slices.SortFunc(s.Tasks, func(a, b observe.Task) int { return int(a.Status.Partition - b.Status.Partition) })
	return s
}
