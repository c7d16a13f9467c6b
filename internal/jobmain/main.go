package jobmain

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/peterbourgon/ff/v3"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/httpapi"
	"github.com/lockstep-streams/lockstep/internal/signals"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// Runner is a job, or something that runs beside one, such as a sink.
type Runner func(context.Context, worker.Config) error

// Main is processor.Main, which documents it.
func Main(build func() *graph.Builder, also []Runner) {
	var f flags
	f.registerBeside(flag.CommandLine)
	err := ff.Parse(flag.CommandLine, os.Args[1:], ff.WithEnvVarPrefix("LOCKSTEP"))
	if err == nil && flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q: a job takes only flags", flag.Arg(0))
	}
	if err == nil {
		err = f.finish()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	slog.SetDefault(f.config.Logger)
	if err := f.run(signals.Context(), build(), also); err != nil {
		message := "the job stopped"
		if f.plan {
			message = "the job would not start"
		} else if len(f.asked.commands) > 0 {
			message = "--" + f.asked.commands[0].name + " failed"
		}
		slog.Error(message, "error", conn.Explain(err))
		os.Exit(1)
	}
	os.Exit(0)
}

func (f *flags) run(ctx context.Context, job *graph.Builder, also []Runner) error {
	config := f.config
	config.Job = cmp.Or(config.Job, job.Name())
	if len(also) > 0 && job.IsEmpty() && len(f.asked.commands) == 0 {
		return f.runWithoutJob(ctx, config, also)
	}
	plan, err := job.Build()
	switch {
	case err != nil:
		return err
	case f.graph == "text":
		_, err = fmt.Print(plan.Text(config.Job))
		return err
	case f.graph == "mermaid":
		_, err = fmt.Print(plan.Mermaid())
		return err
	case f.plan:
		return errors.Join(printJobsPlan(ctx, plan, config, also), printPlans(ctx, config, also))
	}
	paceCollector(f.config.Memory)
	if len(f.asked.commands) > 0 {
		return f.asked.run(ctx, plan, config)
	}
	config.UntilEnd = config.UntilEnd || plan.Final
	runJob := func(ctx context.Context, config worker.Config) error { return worker.Run(ctx, plan, config) }
	return runBeside(ctx, config, runJob, also)
}

func runAll(ctx context.Context, config worker.Config, runs []Runner) error {
	group, ctx := errgroup.WithContext(httpapi.Share(ctx))
	if config.UntilEnd {
		group.SetLimit(1) // One after the other, so that each finds all that those before it wrote.
	}
	for _, run := range runs {
		group.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			return run(ctx, config)
		})
	}
	return group.Wait()
}
