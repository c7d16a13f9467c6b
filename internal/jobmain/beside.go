package jobmain

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// jobShares is how many shares of --memory a job gets. Each runner beside it gets one.
const jobShares = 3

func (f *flags) runWithoutJob(ctx context.Context, config worker.Config, also []Runner) error {
	switch {
	case f.graph == "text" || f.graph == "mermaid":
		return errors.New("the program has only sinks and sources, and so no graph: try --plan")
	case config.StartLatest || !config.StartAt.IsZero():
		return errors.New("--start is for jobs, and the program has only sinks and sources, which begin at the start")
	case f.plan:
		return printPlans(ctx, config, also)
	}
	return runBeside(ctx, config, nil, also)
}

// runBeside runs the job, unless it is nil, and the others. Sources come first, since the rest read their topics.
func runBeside(ctx context.Context, config worker.Config, job Runner, also []Runner) error {
	runs := shareMemory(job, also)
	firstOther := len(runs) - len(also)
	var sources, rest []Runner
	for i, run := range runs {
		var isSource bool
		var err error
		if i >= firstOther {
			isSource, err = beside.PrepareSources(ctx, func(ctx context.Context) error { return run(ctx, config) })
		}
		switch {
		case err != nil:
			return err
		case isSource:
			sources = append(sources, run)
		default:
			rest = append(rest, run)
		}
	}
	// A job has seen to the collector. Sources alone hold two batches and no cache, which Go's default suits.
	if job == nil && len(rest) > 0 {
		paceCollector(config.Memory)
	}
	return runAll(ctx, config, append(sources, rest...))
}

// printJobsPlan does not ask for topics that a source creates, since they need settings of its own.
func printJobsPlan(ctx context.Context, plan *graph.Plan, config worker.Config, also []Runner) error {
	err := worker.PrintPlan(ctx, os.Stdout, plan, config)
	missing, ok := errors.AsType[layout.MissingTopicErrors](err)
	if !ok {
		return err
	}
	for _, run := range also {
		missing = missing.Without(beside.SourceTopics(ctx, func(ctx context.Context) error { return run(ctx, config) }))
	}
	if len(missing) > 0 {
		return missing
	}
	_, err = fmt.Print("The rest of the job's plan needs the topics that its source creates at the first start.\n\n")
	return err
}

func printPlans(ctx context.Context, config worker.Config, also []Runner) error {
	var refusals []error
	for _, run := range also {
		refusals = append(refusals, beside.PrintPlans(ctx, os.Stdout, func(ctx context.Context) error { return run(ctx, config) }))
	}
	return errors.Join(refusals...)
}

// shareMemory lists the job, unless it is nil, and the others, each of which sees only its share of Config.Memory.
func shareMemory(job Runner, also []Runner) (runs []Runner) {
	total := int64(len(also))
	add := func(run Runner, shares int64) {
		runs = append(runs, func(ctx context.Context, config worker.Config) error {
			if !config.UntilEnd { // Then they run one after the other.
				config.Memory = max(config.Memory*shares/total, min(config.Memory, worker.LeastMemory))
			}
			return run(ctx, config)
		})
	}
	if job != nil {
		total += jobShares
		add(job, jobShares)
	}
	for _, run := range also {
		add(run, 1)
	}
	return runs
}
