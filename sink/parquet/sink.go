package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
	"github.com/lockstep-streams/lockstep/sink/parquet/internal/table"
)

const (
	defaultBytes = 128 << 20
	largestBytes = 1 << 30
)

// Options say where a sink writes rows of type R.
type Options[R any] struct {
	// URL is file:///PATH or s3://BUCKET/PREFIX. Every worker must reach the same files there.
	//
	// The second may end in ?endpoint=URL&region=NAME, whose defaults are AWS_ENDPOINT_URL and AWS_REGION. Keys come
	// from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the credentials file, or on Amazon S3 from the machine's role.
	URL string
	// Name is the sink's Kafka group, the prefix of its topics, and what `lockstep dlq` and `lockstep reset` call it.
	// The default is JOB.parquet.TOPIC. A new name starts from the topic's first record, and needs a new URL.
	Name string
	// ByDate puts each row into a folder such as date=2026-01-31, by its record's timestamp in UTC.
	ByDate bool
	// Folders returns the folders of a row, outermost first, such as "country=DE". They go inside that of ByDate.
	// Each name is escaped, so that any text stays one folder.
	Folders func(R) []string
	// MaxAge is how long a partition's rows are collected before they become files. The default is a minute.
	MaxAge time.Duration
	// MaxBytes ends that sooner, once the rows have this size before compression. They wait on the worker's disk.
	// The default is 128 MiB, and the most 1 GiB.
	MaxBytes int64
}

// Sink returns one worker of a sink, to pass to [processor.Main] or to run by itself. It writes the rows that the
// function returns for each record. The worker returns nil when its context ends, and under Config.UntilEnd when all
// workers have published what the topic held at their start.
func Sink[K, V, R any](opts Options[R], topic *processor.Topic[K, V], rows func(processor.Record[K, V]) ([]R, error)) func(context.Context, processor.Config) error {
	return func(ctx context.Context, config processor.Config) error {
		schema, err := table.SchemaOf(reflect.TypeFor[R]())
		if err == nil {
			err = opts.check(schema)
		}
		if err != nil {
			return fmt.Errorf("Parquet sink of topic %s: %w", topic.Name(), err) //nolint:staticcheck // Parquet is a name.
		}
		return runner.Sink[*encoded]{
			Name: runner.Name(opts.Name, config.Job, "parquet", topic.Name()), Topic: topic.Name(),
			NewConverter: func() runner.Converter[*encoded] {
				e := &encoder[R]{opts: opts, schema: schema}
				return runner.Decoding(topic, func(r processor.Record[K, V]) (*encoded, error) {
					made, err := rows(r)
					if err != nil {
						return nil, err
					}
					return e.encode(made, r.Timestamp)
				})
			},
			Open: func(env runner.Env) (runner.Destination[*encoded], error) {
				files, err := openFiles(opts.URL, env)
				if err != nil {
					return runner.Destination[*encoded]{}, err
				}
				l := newLake(files, schema, topic.Name(), cmp.Or(opts.MaxBytes, defaultBytes), env)
				store := &runner.Store[*encoded]{Age: cmp.Or(opts.MaxAge, time.Minute), Check: l.checkOwner, Begin: l.begin, Publish: l.publish}
				return runner.Destination[*encoded]{Store: store, Describe: l.describe, Close: files.close}, nil
			},
		}.Run(ctx, config)
	}
}

// Values is a [Sink] that writes each record's value as a row. A tombstone is a bad record.
func Values[K, V any](opts Options[V], topic *processor.Topic[K, V]) func(context.Context, processor.Config) error {
	return Sink(opts, topic, func(r processor.Record[K, V]) ([]V, error) {
		if r.Tombstone {
			return nil, errors.New("it is a tombstone, and files cannot delete a row: use parquet.Sink to skip or mark it")
		}
		return []V{r.Value}, nil
	})
}

func (o Options[R]) check(schema *table.Schema) error {
	switch {
	case o.MaxAge < 0:
		return fmt.Errorf("MaxAge is %v, and must not be negative", o.MaxAge)
	case o.MaxBytes < 0 || o.MaxBytes > largestBytes:
		return fmt.Errorf("MaxBytes is %d, and must be from 0 to %d", o.MaxBytes, largestBytes)
	case o.ByDate && schema.Has(dateKey):
		return fmt.Errorf("readers would show the folders of ByDate in place of the column %q: rename it, or use Folders", dateKey)
	}
	return nil
}
