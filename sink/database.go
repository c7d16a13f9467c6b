package sink

import (
	"cmp"
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// A Database is a destination with transactions. For each partition it keeps a token and a [Position].
// Each method is one transaction, and must return when its context ends.
type Database[K, V any] interface {
	// Claim stores the partition's token, which fences its earlier writers. If the partition is new to the database,
	// it also stores first. It returns the partition's position.
	Claim(ctx context.Context, p Partition, first Position) (Position, error)
	// Write stores the records, and Next as the offset. It must fail, and store nothing, unless the partition's token is
	// the batch's and its offset is From. A quiet partition sends a batch without records every few seconds.
	//
	// To refuse records, store nothing and return a [BadRecord] for each, joined. The others come again.
	Write(ctx context.Context, b Batch[K, V]) error
}

// Partition names what a [Database] keeps a position for.
type Partition struct {
	// ID is SINK/TOPIC/NUMBER. Dead letters that were sent back have partitions of their own.
	ID string
	// Token is new for each Claim.
	Token string
}

// Position is how far a partition has been landed.
type Position struct {
	TopicID string // tells the topic from a later one of the same name
	Offset  int64  // the next to land
}

// Batch is a partition's records from one offset up to another.
type Batch[K, V any] struct {
	Partition
	From, Next int64
	Records    []processor.Record[K, V]
}

// DatabaseOptions are those of [ToDatabase]. The zero value works.
type DatabaseOptions struct {
	// Name is the sink's Kafka group, the prefix of its topics, and what `lockstep dlq` calls it. The default is
	// JOB.sink.TOPIC. A new name starts from the topic's first record.
	Name string
	// Writers is how many partitions a worker writes at once. The default is 4.
	Writers int
	// LatestByKey says that a record replaces the earlier ones of its key, as in a view. A dead letter that is sent back
	// is then dropped if its key has had a later record. That is always so for a compacted topic.
	LatestByKey bool
}

// ToDatabase returns one worker of a sink, to pass to [processor.Main] or to run by itself. The worker returns nil
// when its context ends, and under Config.UntilEnd when all workers have landed what the topic held at their start.
func ToDatabase[K, V any](opts DatabaseOptions, topic *processor.Topic[K, V], database Database[K, V]) func(context.Context, processor.Config) error {
	type record = processor.Record[K, V]
	return func(ctx context.Context, config processor.Config) error {
		name := runner.Name(opts.Name, config.Job, "sink", topic.Name())
		public := func(p runner.Partition) Partition {
			return Partition{ID: fmt.Sprintf("%s/%s/%d", name, p.Topic, p.Index), Token: p.Token.String()}
		}
		adapted := &runner.Database[record]{
			Writers: cmp.Or(max(opts.Writers, 0), 4), LatestByKey: opts.LatestByKey,
			Claim: func(ctx context.Context, p runner.Partition, first runner.Position) (runner.Position, error) {
				at, err := database.Claim(ctx, public(p), Position{first.TopicID.String(), first.Offset})
				if err != nil {
					return runner.Position{}, err
				}
				id, err := uuid.Parse(at.TopicID)
				if err != nil {
					return runner.Position{}, Stop(fmt.Errorf("the database's Claim returned the TopicID %q, which it was never given", at.TopicID))
				}
				return runner.Position{TopicID: id, Offset: at.Offset}, nil
			},
			Write: func(ctx context.Context, b runner.Batch[record]) error {
				records := make([]record, len(b.Items))
				for i, item := range b.Items {
					records[i] = item.Value
				}
				return database.Write(ctx, Batch[K, V]{Partition: public(b.Partition), From: b.From, Next: b.Next, Records: records})
			},
			HowToMove: func(p runner.Partition, offset int64) string {
				return fmt.Sprintf("set the offset that the database keeps for %s to %d", public(p).ID, offset)
			},
			HowToForget: func(p runner.Partition) string {
				return fmt.Sprintf("delete the positions that the database keeps for %s/%s/*", name, p.Topic)
			},
		}
		return ofRecords(name, topic, runner.Destination[record]{Database: adapted}).Run(ctx, config)
	}
}
