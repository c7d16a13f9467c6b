package sink

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// A Store is a destination without transactions. Its methods, and a draft's, must return when their context ends.
type Store[K, V any] interface {
	// Begin starts a draft, under a name that no other has. Names are fit for files, and begin with the partition.
	Begin(ctx context.Context, name string) (Draft[K, V], error)
	// Publish shows readers a draft whose receipt has committed. It may be called again with the same receipt, by any
	// worker and at any later time, and must then change nothing. Renaming a file is such a step.
	Publish(ctx context.Context, receipt []byte) error
}

// A Draft collects one partition's records where no reader looks. One that is sealed may still never be published.
type Draft[K, V any] interface {
	// Add reports whether the draft is now full. To refuse the record, leave it out and return a [BadRecord].
	Add(ctx context.Context, r processor.Record[K, V]) (full bool, err error)
	// Seal makes the draft durable, where every worker can reach it. It returns what Publish needs, in up to 512 KiB.
	Seal(ctx context.Context) (receipt []byte, err error)
	// Close is always called last, and frees what the draft holds. It must not delete what was sealed.
	Close()
}

// StoreOptions are those of [ToStore]. The zero value works.
type StoreOptions struct {
	// Name is the sink's Kafka group, the prefix of its topics, and what `lockstep dlq` and `lockstep reset` call it.
	// The default is JOB.sink.TOPIC. A new name starts from the topic's first record.
	Name string
	// MaxAge is how long after its first record a draft is sealed, unless it is full sooner. The default is a minute.
	MaxAge time.Duration
}

// ToStore is [ToDatabase] for a destination without transactions.
func ToStore[K, V any](opts StoreOptions, topic *processor.Topic[K, V], store Store[K, V]) func(context.Context, processor.Config) error {
	type record = processor.Record[K, V]
	adapted := &runner.Store[record]{
		Age: cmp.Or(opts.MaxAge, time.Minute), Publish: store.Publish,
		Begin: func(ctx context.Context, id runner.DraftID) (runner.Draft[record], error) {
			return store.Begin(ctx, fmt.Sprintf("%d-%020d-%s", id.Partition, id.Number, id.Token))
		},
	}
	return func(ctx context.Context, config processor.Config) error {
		name := runner.Name(opts.Name, config.Job, "sink", topic.Name())
		return ofRecords(name, topic, runner.Destination[record]{Store: adapted}).Run(ctx, config)
	}
}
