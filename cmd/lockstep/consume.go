package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/loop"
)

func init() { commands = append(commands, consumeCommand) }

const (
	// turnRecords is how many records one partition prints before the next has its turn.
	turnRecords = 4096
	// reviewInterval is how often a consumption looks for new partitions, and for reasons why it waits.
	reviewInterval = time.Second
)

// A consumption is one run of lockstep consume.
type consumption struct {
	topic    string
	untilEnd bool
	printer  valuePrinter
	messages io.Writer

	client  *kgo.Client // for questions, which must not queue behind a fetch
	fetcher *fetch.Fetcher
	wake    chan struct{}
	known   int        // partitions opened so far
	reading []*reading // those that have not reached their end
	silent  bool       // the brokers' silence has been reported
}

// A reading is the progress through one partition.
type reading struct {
	partition fetch.Partition
	cursor    *fetch.Cursor
	end       int64
	blockedAt int64 // the stable offset at the last review, if an open transaction held it
	named     bool  // that transaction has been reported
}

func consumeCommand() *cobra.Command {
	c := consumption{wake: make(chan struct{}, 1)}
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's committed values, one a line",
		Long: `Print a topic's committed values from its start, one a line, in order within each partition. No group is joined.

A tombstone is printed as null. A value that spans lines is compacted if it is JSON, and escaped otherwise.
On a terminal, control characters and bytes that are not text are escaped too. --raw changes nothing.`,
		Args: cobra.ExactArgs(1),
	}
	settings := connection(cmd)
	cmd.Flags().BoolVar(&c.untilEnd, "until-end", false, "exit at the topic's present end, waiting for transactions that are open before it")
	cmd.Flags().BoolVar(&c.printer.keys, "keys", false, "print each key and a tab before its value")
	cmd.Flags().BoolVar(&c.printer.raw, "raw", false, "print the bytes as they are")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.topic, c.messages = args[0], cmd.ErrOrStderr()
		c.printer.start(cmd.OutOrStdout())
		err := cmp.Or(c.run(cmd.Context(), settings), c.printer.out.Flush())
		switch {
		case err == nil || cmd.Context().Err() == nil:
			return conn.Explain(err)
		case c.untilEnd:
			return errors.New("interrupted before the end")
		}
		return nil
	}
	return cmd
}

func (c *consumption) run(ctx context.Context, settings *conn.Settings) (err error) {
	if c.client, err = reach(ctx, settings, kgo.MetadataMinAge(100*time.Millisecond)); err != nil {
		return err
	}
	defer c.client.Close()
	fetching, err := settings.Client()
	if err != nil {
		return err
	}
	defer fetching.Close()
	c.fetcher = fetch.New(fetching, fetch.Options{})
	defer c.fetcher.Close()
	if err := c.openPartitions(ctx); err != nil {
		return err
	}

	review := time.NewTicker(reviewInterval)
	defer review.Stop()
	for {
		if err := c.printArrived(); err != nil || len(c.reading) == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.wake:
		case <-review.C:
			if err := c.review(ctx); err != nil {
				return err
			}
		}
	}
}

// openPartitions starts to read the partitions that are not known yet.
func (c *consumption) openPartitions(ctx context.Context) error {
	topic, err := lookUpTopic(ctx, c.client, c.topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %q does not exist", c.topic)
	}
	if err != nil || len(topic.Partitions) <= c.known {
		return err
	}
	admin := kadm.NewClient(c.client)
	starts, startsErr := admin.ListStartOffsets(ctx, c.topic)
	ends, endsErr := admin.ListEndOffsets(ctx, c.topic)
	for ; c.known < len(topic.Partitions); c.known++ {
		partition := fetch.Partition{Topic: c.topic, TopicID: topic.TopicID, Index: int32(c.known)}
		start, hasStart := starts.Lookup(c.topic, partition.Index)
		end, hasEnd := ends.Lookup(c.topic, partition.Index)
		if !hasStart || !hasEnd || start.Err != nil || end.Err != nil {
			return fmt.Errorf("find the ends of %v: %w", partition, cmp.Or(startsErr, endsErr, start.Err, end.Err, errors.New("it has no leader")))
		}
		if !c.untilEnd {
			end.Offset = math.MaxInt64
		}
		if start.Offset < end.Offset {
			cursor := c.fetcher.Open(partition, start.Offset, c.wake)
			c.reading = append(c.reading, &reading{partition: partition, cursor: cursor, end: end.Offset, blockedAt: -1})
		}
	}
	return nil
}

// printArrived gives each partition a turn, and closes those that have reached their end.
func (c *consumption) printArrived() error {
	for _, r := range c.reading {
		if err := c.printTurn(r); err != nil {
			return fmt.Errorf("read %v at offset %d: %w", r.partition, r.cursor.Position(), err)
		}
	}
	c.reading = slices.DeleteFunc(c.reading, func(r *reading) bool {
		done := r.cursor.Position() >= r.end
		if done {
			r.cursor.Close()
		}
		return done
	})
	return c.printer.out.Flush()
}

func (c *consumption) printTurn(r *reading) error {
	for range turnRecords {
		record, err := r.cursor.Next()
		if record == nil || record.Offset >= r.end {
			return err
		}
		c.printer.print(record.Key, record.Value)
	}
	loop.Signal(c.wake) // There may be more.
	return nil
}
