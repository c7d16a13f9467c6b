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
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/network"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/processor"
)

// Options say where a sink writes.
type Options struct {
	// URL is the database, as libpq takes it. What it leaves out comes from the PG* variables and the password file.
	// pool_max_conns limits the connections; the default is 4, or the number of CPUs.
	URL string
	// Name tells apart sinks of one topic. It keys the offsets, and the Kafka group is <name>:postgres:<topic>.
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
	return func(ctx context.Context, config processor.Config) error {
		s := &sink{config: config, name: cmp.Or(opts.Name, config.Job), topic: topics.Info{Name: topic.Name()}, convert: converter(topic, statements), warned: map[string]bool{}}
		s.log = cmp.Or(config.Logger, slog.Default()).With("sink", s.name, "topic", topic.Name())
		err := s.run(ctx, opts)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
			err = errors.New(describe(err)) // It spans lines, and its cause would be explained as a broker's.
		}
		return fmt.Errorf("PostgreSQL sink %s: %w", s.name, conn.Explain(err))
	}
}

// sink is one worker.
type sink struct {
	config  processor.Config
	name    string
	topic   topics.Info // as of the start
	convert func(partition int32, r *fetch.Record) ([]Statement, error)
	log     *slog.Logger

	pool    *pgxpool.Pool
	turns   chan struct{} // one for each connection, so that no more batches than that are in memory
	client  *kgo.Client
	fetcher *fetch.Fetcher
	ends    []int64 // by partition, under UntilEnd

	hasTakenOver atomic.Bool // so the database was once in order

	warnedMu sync.Mutex
	warned   map[string]bool
}

func (s *sink) run(ctx context.Context, opts Options) error {
	if err := names.Check("sink", s.name); err != nil {
		return err
	}
	var err error
	if s.pool, err = openPool(ctx, opts.URL); err != nil {
		return err
	}
	defer s.pool.Close()
	s.turns = make(chan struct{}, s.pool.Config().MaxConns)

	connect, err := network.Patient(s.clientOptions())
	if err != nil {
		return err
	}
	// The fetcher needs a client of its own.
	var clients [2]*kgo.Client
	for i := range clients {
		if clients[i], err = kgo.NewClient(connect...); err != nil {
			return err
		}
		defer clients[i].Close()
	}
	s.client, s.fetcher = clients[0], fetch.New(clients[1], fetch.Options{})
	defer s.fetcher.Close()

	if err := persist(ctx, s.log, func(func()) error { return s.createTables(ctx, opts.Setup) }); err != nil {
		return err
	}
	if err := persist(ctx, s.log, func(func()) error { return s.findTopic(ctx) }); err != nil {
		return err
	}
	return s.share(ctx)
}

func openPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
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
	return pgxpool.NewWithConfig(ctx, settings)
}

// warnOnce logs that values do not land as they were given. It stays short however many statements there are.
func (s *sink) warnOnce(what string) {
	const remembered = 1000
	s.warnedMu.Lock()
	defer s.warnedMu.Unlock()
	if !s.warned[what] && len(s.warned) < remembered {
		s.warned[what] = true
		s.log.Warn("values change as they land", "how", what)
	}
}

func (s *sink) clientOptions() []kgo.Opt {
	brokers := s.config.Brokers
	if len(brokers) == 0 {
		brokers = []string{conn.DefaultBroker}
	}
	return append([]kgo.Opt{
		kgo.ClientID("lockstep"), kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100 * time.Millisecond), kgo.DisableClientMetrics(),
	}, s.config.Kafka...)
}

func (s *sink) findTopic(ctx context.Context) error {
	topic, err := topics.Await(ctx, s.client, s.topic.Name)
	if errors.Is(err, topics.ErrMissing) {
		return refuse("topic %s does not exist: create it, for example with `lockstep topics create %[1]s`", s.topic.Name)
	} else if err != nil {
		return err
	}
	if s.topic = topic; s.config.UntilEnd {
		ends, err := topics.ConfirmedEnds(ctx, s.client, map[string]int32{topic.Name: topic.Partitions})
		if err != nil {
			return err
		}
		s.ends = ends[topic.Name]
	}
	return nil
}
