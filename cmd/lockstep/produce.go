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
	settings       *conn.Settings
	topic          string
	format         *inputFormat
	partitions     int32
	keepPartitions bool
	timeout        time.Duration
	messages       io.Writer
}

func produceCommand() *cobra.Command {
	var p production
	var format formatFlags
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Send JSON Lines, a JSON array or CSV as records, all in one transaction",
		Long: `Send each row of FILE, or of standard input, as a record. Either all are committed or none is.

  --format jsonl     each line is a JSON value, sent as it is
  --format array     each element of a JSON array; the default for a *.json file that starts with [
  --format csv, tsv  each row, as a JSON object; the first row names the columns; the default for *.csv and *.tsv
  --format text      each line
  --format records   each line is a whole record, as "consume --json" prints it

The text is UTF-8, or UTF-16 with a byte order mark. Blank lines are skipped. A record must fit the topic's
max.message.bytes. Every row is checked before any is sent, so input from a pipe is kept in a temporary file
until it ends. The topic is created if need be. Keys choose partitions as they do in Kafka's Java client.

The transactional id starts with "` + produceIDPrefix + `".`,
		Example: `  lockstep produce payments payments.jsonl --key account --partitions 12
  lockstep produce orders orders.csv --key customer --timestamp placed --types customer=string
  echo c-17 | lockstep produce customers --text --tombstones
  echo 'to be or not to be' | lockstep produce lines --text`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if p.partitions < 0 || p.timeout < 0 {
				return errors.New("--partitions and --transaction-timeout cannot be negative")
			}
			p.topic, p.messages = args[0], cmd.ErrOrStderr()
			var path string
			if len(args) > 1 {
				path = args[1]
			}
			if p.format, err = format.finish(path); err != nil {
				return err
			}
			if p.keepPartitions && p.format.name != formatRecords {
				return errors.New("--keep-partitions needs --format records")
			}
			input, err := openInput(cmd.InOrStdin(), path)
			if err != nil {
				return err
			}
			defer input.Close()
			return conn.Explain(p.run(cmd.Context(), input))
		},
	}
	p.settings = connection(cmd)
	flags := cmd.Flags()
	format.register(cmd)
	flags.BoolVar(&p.keepPartitions, "keep-partitions", false, "with --format records, send each to the partition that it names, and not by its key")
	flags.Int32Var(&p.partitions, "partitions", 0, "`number` of partitions, if the topic is created (default: the broker's)")
	flags.DurationVar(&p.timeout, "transaction-timeout", 0, "time allowed for sending (default: 1m to 15m, by the input's size)")
	return cmd
}

func (p *production) run(ctx context.Context, input *spooledInput) error {
	client, err := reach(ctx, p.settings)
	if err != nil {
		return err
	}
	defer client.Close()
	topic, err := describeDestination(ctx, client, p.topic)
	if err != nil {
		return err
	}

	// A bad row found while sending would leave aborted records in the log, and a slow pipe would hold the
	// transaction open, and with it every reader of the topic.
	p.format.maxBytes = topic.maxRecordBytes()
	summary, err := p.check(ctx, input)
	if err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}

	if topic.partitions == 0 {
		if p.keepPartitions && int(p.partitions) < summary.partitions {
			return fmt.Errorf("%s does not exist: with --keep-partitions, give the --partitions of the records' own topic, which has at least %d", p.topic, summary.partitions)
		}
		if topic, err = createDestination(ctx, client, p.topic, cmp.Or(p.partitions, -1)); err != nil {
			return err
		}
		p.format.maxBytes = topic.maxRecordBytes()
	}
	if p.partitions != 0 && int(p.partitions) != topic.partitions {
		fmt.Fprintf(p.messages, "%s already exists with %s: --partitions is ignored\n", p.topic, partitionCount(topic.partitions))
	}
	if err := p.checkDestination(topic, summary); err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}
	count, err := p.transact(ctx, input, topic)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.messages, "committed %s to %s\n", english.Plural(count, "record", ""), p.topic)
	return nil
}
