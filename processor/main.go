package processor

import (
	"context"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jobmain"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

// Main is a job's whole program. It parses the command line, with any flags that the program has declared with
// package flag, then calls build and runs the job. Each flag may also be set as LOCKSTEP_<NAME> in the environment.
//
// Each of also, such as a sink, runs beside the job with the same configuration. It should return nil when its context
// ends, and its error stops the program. Under --until-end it starts once the job has reached its end.
// They share the job's --http address. They also share --memory, of which the job gets three parts and each of them one.
// A program that has only sinks and sources passes a job without inputs, which gives it its name: see [Named].
//
// Under --plan, in a program that imports a sink or a source, each of also is called with a context that has ended.
// Sinks and sources then add their plans, and change nothing. A program that imports a source does so at every start,
// to have the source's topics created before the job looks for them. Under --until-end, sources run before the job.
//
// SIGTERM or an interrupt stops the worker in good order, and a second one at once. Main does not return: it exits
// with 0, with 1 after one log line that says why the job stopped, or with 2 for a wrong command line.
func Main(build func() *Job, also ...func(context.Context, Config) error) {
	var runners []jobmain.Runner
	for _, run := range also {
		runners = append(runners, func(ctx context.Context, config worker.Config) error { return run(ctx, Config(config)) })
	}
	jobmain.Main(func() *graph.Builder { return build().declared }, runners)
}

// Named stands in for the job of a program that has only sinks and sources:
//
//	processor.Main(processor.Named("archive"), sink)
func Named(name string) func() *Job { return func() *Job { return NewJob(name) } }
