package postgres

import (
	"cmp"
	"context"

	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/runner"
)

// Options say where a source reads.
type Options struct {
	// URL is the database, as libpq takes it. What it leaves out comes from the PG* variables and the password file.
	URL string
	// Name tells sources apart. The Kafka group is <name>-source, the position is in the topic <name>-source-position,
	// and the slot and the publication are lockstep_<name>. The default is the job's name.
	Name string
	// Partitions is how many a table's topic gets, if the source has to create it. The default is 1, which keeps all
	// of a table's changes in order. With more, those of each key are.
	Partitions int32
}

// Followed is a [Table] of any types.
type Followed interface{ route() runner.Route }

// Source returns one worker of a source, to pass to [processor.Main] or to run by itself. It creates the topics, the
// publication and the slot that it lacks. The worker returns nil when its context ends, and under Config.UntilEnd when
// Kafka has all that had committed at its start.
func Source(opts Options, tables ...Followed) func(context.Context, processor.Config) error {
	var routes []runner.Route
	for _, table := range tables {
		routes = append(routes, table.route())
	}
	return func(ctx context.Context, config processor.Config) error {
		source := runner.Source{Name: cmp.Or(opts.Name, config.Job), URL: opts.URL, Partitions: cmp.Or(opts.Partitions, 1), Routes: routes}
		return source.Run(ctx, worker.Config(config))
	}
}
