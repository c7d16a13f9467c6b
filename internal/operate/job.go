// Package operate is what the commands of a job's own program have in common. Unlike `lockstep`, they know the job's
// graph and its codecs.
package operate

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/network"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// Patience bounds each wait for the brokers.
const Patience = 45 * time.Second

// Job is a job, connected to its cluster for one command.
type Job struct {
	Name   string
	Plan   *graph.Plan
	Client *kgo.Client
	Repair *repair.Job
	// Out takes the command's results, and Log all else.
	Out io.Writer
	Log *slog.Logger
	// Memory is the budget, in bytes. Reading ahead takes an eighth of it, and scratch space a quarter.
	Memory int64

	config   worker.Config
	fetching *kgo.Client
	fetcher  *fetch.Fetcher
}

// Open contacts nobody yet.
func Open(plan *graph.Plan, config worker.Config, out io.Writer) (*Job, error) {
	config, err := config.Complete()
	if err != nil {
		return nil, err
	}
	j := &Job{Name: config.Job, Plan: plan, Out: out, Log: config.Logger.With("job", config.Job), Memory: config.Memory, config: config}
	connect, err := network.Patient(config.ClientOptions(failure.NewLog(j.Log)))
	if err != nil {
		return nil, err
	}
	if j.Client, err = kgo.NewClient(connect...); err != nil {
		return nil, err
	}
	if j.fetching, err = kgo.NewClient(connect...); err != nil {
		j.Client.Close()
		return nil, err
	}
	j.fetcher = fetch.New(j.fetching, fetch.Options{Budget: int(config.Memory / 8)})
	if j.Repair, err = repair.Open(j.Client, j.Name); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Close ends the clients.
func (j *Job) Close() {
	if j.Repair != nil {
		j.Repair.Close()
	}
	j.fetcher.Close()
	j.fetching.Close()
	j.Client.Close()
}

// Survey returns the job's topics, or the refusal that a worker would meet.
func (j *Job) Survey(ctx context.Context) (*layout.Layout, error) {
	return failure.RetryBriefly(ctx, Patience, func() (*layout.Layout, error) { return j.declared().Survey(ctx, j.Client) })
}

// Find is [layout.Job.Find].
func (j *Job) Find(ctx context.Context) (*layout.Layout, error) {
	return failure.RetryBriefly(ctx, Patience, func() (*layout.Layout, error) { return j.declared().Find(ctx, j.Client) })
}

func (j *Job) declared() layout.Job { return layout.Job{Name: j.Name, Plan: j.Plan} }

// Scratch returns new scratch space, which the caller must close.
func (j *Job) Scratch() (*scratch.Space, error) { return scratch.Open(j.config.StateDir, j.Memory) }

// Alone waits for dead workers to drop out, refuses live ones, and then is [repair.Job.Alone].
func (j *Job) Alone(ctx context.Context, act func(context.Context, *repair.Alone) error) error {
	if err := j.awaitStopped(ctx); err != nil {
		return err
	}
	return j.Repair.Alone(ctx, act)
}

func (j *Job) awaitStopped(ctx context.Context) error {
	onWait := func() {
		j.Log.Info("waiting to see whether the job's workers are gone", "for", j.config.SessionTimeout)
	}
	return j.Repair.AwaitStopped(ctx, j.config.SessionTimeout, onWait)
}
