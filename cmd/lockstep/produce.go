package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/conn"
)

func init() { commands = append(commands, produceCommand) }

// A production is one run of lockstep produce.
type production struct {
	settings   *conn.Settings
	topic      string
	format     lineFormat
	partitions int32
	timeout    time.Duration
	messages   io.Writer
}

func produceCommand() *cobra.Command {
	var p production
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Send each line of a JSON Lines file as a record, all in one transaction",
		Long: `Send each line of FILE, or of standard input, as a record. Either all are committed or none is.

The text is UTF-8, or UTF-16 with a byte order mark. Blank lines are skipped. A line must fit the topic's
max.message.bytes. Every line is checked before any is sent, so input from a pipe is kept in a temporary file
until it ends. The topic is created if need be. Keys choose partitions as they do in Kafka's Java client.

The transactional id starts with "` + produceIDPrefix + `".`,
		Example: `  lockstep produce payments payments.jsonl --key account --partitions 12
  echo 'to be or not to be' | lockstep produce lines --text`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if p.partitions < 0 || p.timeout < 0 {
				return errors.New("--partitions and --transaction-timeout cannot be negative")
			}
			p.topic, p.messages = args[0], cmd.ErrOrStderr()
			input, err := openInput(cmd.InOrStdin(), args[1:])
			if err != nil {
				return err
			}
			defer input.Close()
			return conn.Explain(p.run(cmd.Context(), input))
		},
	}
	p.settings = connection(cmd)
	flags := cmd.Flags()
	flags.StringVar(&p.format.keyField, "key", "", "top-level `field` whose string or number is the record's key (default: no key)")
	flags.BoolVar(&p.format.text, "text", false, "take any text, not only JSON")
	flags.Int32Var(&p.partitions, "partitions", 0, "`number` of partitions, if the topic is created (default: the broker's)")
	flags.DurationVar(&p.timeout, "transaction-timeout", 0, "time allowed for sending (default: 1m to 15m, by the input's size)")
	cmd.MarkFlagsMutuallyExclusive("key", "text")
	return cmd
}

func (p *production) run(ctx context.Context, input *lineInput) error {
	client, err := reach(ctx, p.settings)
	if err != nil {
		return err
	}
	defer client.Close()
	topic, err := describeDestination(ctx, client, p.topic)
	if err != nil {
		return err
	}

	// A bad line found while sending would leave aborted records in the log, and a slow pipe would hold the
	// transaction open, and with it every reader of the topic.
	p.format.maxBytes = topic.maxRecordBytes()
	if err := input.check(ctx, p.format, p.messages); err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}

	if topic.partitions == 0 {
		if topic, err = createDestination(ctx, client, p.topic, cmp.Or(p.partitions, -1)); err != nil {
			return err
		}
		p.format.maxBytes = topic.maxRecordBytes()
	}
	if p.partitions != 0 && int(p.partitions) != topic.partitions {
		fmt.Fprintf(p.messages, "%s already exists with %s: --partitions is ignored\n", p.topic, english.Plural(topic.partitions, "partition", ""))
	}
	count, err := p.transact(ctx, input, topic)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.messages, "committed %s to %s\n", english.Plural(count, "record", ""), p.topic)
	return nil
}
