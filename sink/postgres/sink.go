package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// Options say where a sink writes.
type Options struct {
	// URL is the database, as libpq takes it. What it leaves out comes from the PG* variables and the password file.
	// pool_max_conns limits the connections; the default is 4, or the number of CPUs.
	URL string
	// Name tells apart sinks of one topic. It keys the offsets, the Kafka group is <name>:postgres:<topic>, and
	// `lockstep dlq` calls the sink <name>.postgres.<topic>.
	// The default is the job's name. A new name starts from the topic's first record.
	Name string
	// Setup is SQL that runs at each start, in one worker at a time, such as CREATE TABLE IF NOT EXISTS.
	Setup string
	// LatestByKey says that a record replaces the earlier ones of its key, as in a view. A dead letter that is sent back
	// is then dropped if its key has had a later record. That is always so for a compacted topic.
	LatestByKey bool
}

// Sink returns one worker of a sink, to pass to [processor.Main] or to run by itself. It executes the statements that
// the function returns for each record, in order within a partition. The worker returns nil when its context ends,
// and under Config.UntilEnd when all workers have landed what the topic held at their start.
func Sink[K, V any](opts Options, topic *processor.Topic[K, V], statements func(processor.Record[K, V]) ([]Statement, error)) func(context.Context, processor.Config) error {
	convert := runner.Decoding(topic, func(r processor.Record[K, V]) ([]Statement, error) {
		made, err := statements(r)
		for _, s := range made {
			err = cmp.Or(err, s.err)
		}
		return made, err
	})
	return func(ctx context.Context, config processor.Config) error {
		name := cmp.Or(opts.Name, config.Job)
		if err := names.Check("sink", name); err != nil {
			return fmt.Errorf("PostgreSQL sink of topic %s: %w", topic.Name(), err)
		}
		return runner.Sink[[]Statement]{
			Name: runner.Name("", name, "postgres", topic.Name()), Group: name + ":postgres:" + topic.Name(), Topic: topic.Name(),
			NewConverter: func() runner.Converter[[]Statement] { return convert },
			Open: func(env runner.Env) (runner.Destination[[]Statement], error) {
				d, err := openDatabase(opts.URL, name, topic.Name(), env)
				if err != nil {
					return runner.Destination[[]Statement]{}, err
				}
				return d.destination(opts), nil
			},
		}.Run(ctx, config)
	}
}

// database is one worker's connections.
type database struct {
	name, topic string
	patience    time.Duration
	log         *slog.Logger
	pool        *pgxpool.Pool

	hasClaimed atomic.Bool // so the database was once in order

	warnedMu sync.Mutex
	warned   map[string]bool
}

func openDatabase(url, name, topic string, env runner.Env) (*database, error) {
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the database's URL or PG* variables cannot be parsed, or name a file that cannot be read") // The cause may quote a password.
	}
	params := settings.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "lockstep")
	settings.ConnConfig.ConnectTimeout = cmp.Or(settings.ConnConfig.ConnectTimeout, 10*time.Second)
	// The sink's own statements rely on nothing that a session holds, since a pooler may swap it.
	settings.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	settings.ConnConfig.DescriptionCacheCapacity = max(settings.ConnConfig.DescriptionCacheCapacity, 16)
	d := &database{name: name, topic: topic, patience: env.Config.StuckAfter, log: env.Log, warned: map[string]bool{}}
	d.pool, err = pgxpool.NewWithConfig(context.Background(), settings)
	return d, err
}

func (d *database) destination(opts Options) runner.Destination[[]Statement] {
	return runner.Destination[[]Statement]{
		Prepare:  func(ctx context.Context) error { return d.judge(d.createTables(ctx, opts.Setup)) },
		Describe: d.describe,
		Close:    d.pool.Close,
		Database: &runner.Database[[]Statement]{
			Writers: int(d.pool.Config().MaxConns), LatestByKey: opts.LatestByKey, KeepsLetters: true,
			Claim: func(ctx context.Context, p runner.Partition, first runner.Position) (runner.Position, error) {
				at, err := d.claim(ctx, p, first)
				return at, d.judge(err)
			},
			Write: func(ctx context.Context, b batch) error { return d.judge(d.write(ctx, b)) },
			Peek:  d.peek,
			HowToMove: func(p runner.Partition, offset int64) string {
				return fmt.Sprintf("run `UPDATE lockstep_offsets SET next_offset = %d WHERE %s AND partition = %d`", offset, d.rowsOf(p), p.Index)
			},
			HowToForget: func(p runner.Partition) string { return "run `DELETE FROM lockstep_offsets WHERE " + d.rowsOf(p) + "`" },
		},
	}
}

// warnOnce logs that values do not land as they were given. It stays short however many statements there are.
func (d *database) warnOnce(what string) {
	const remembered = 1000
	d.warnedMu.Lock()
	defer d.warnedMu.Unlock()
	if !d.warned[what] && len(d.warned) < remembered {
		d.warned[what] = true
		d.log.Warn("values change as they land", "how", what)
	}
}
