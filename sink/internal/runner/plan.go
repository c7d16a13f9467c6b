package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/sinkformat"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/txn"
)

// planPatience bounds all that a plan asks of the cluster and the destination.
const planPatience = time.Minute

// printPlan is --plan. The ACLs come first and need no cluster, since a user who lacks them can learn no more.
func (s Sink[T]) printPlan(ctx context.Context, out io.Writer, config worker.Config) error {
	config.UntilEnd = false
	w := newWorker(config, cmp.Or(s.Group, s.Name), s.Topic, "")
	defer w.host.Stop(nil)
	destination, err := s.Open(Env{Config: config, Log: w.log})
	if err != nil {
		return err
	}
	if destination.Close != nil {
		defer destination.Close()
	}
	disconnect, err := w.connect()
	if err != nil {
		return err
	}
	defer disconnect()
	ctx, cancel := context.WithTimeout(ctx, planPatience)
	defer cancel()

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	section := func(title string, rows []string, err error) error {
		if len(rows) == 0 {
			return err
		}
		_, printing := fmt.Fprintf(table, "Sink %s: %s\n  %s\n\n", s.Name, title, strings.Join(rows, "\n  "))
		return errors.Join(err, printing, table.Flush())
	}
	if err := section("ACLs", w.aclRows(destination.Store == nil), nil); err != nil {
		return err
	}
	if destination.Describe != nil {
		rows, err := destination.Describe(ctx)
		if err := section("destination", rows, err); err != nil {
			return err
		}
	}
	rows, err := failure.RetryBriefly(ctx, planPatience/2, func() ([]string, error) { return w.topicRows(ctx) })
	if err := section("topics", rows, err); err != nil {
		return err
	}
	rows, err = failure.RetryBriefly(ctx, planPatience/2, func() ([]string, error) { return destination.progressRows(ctx, w) })
	return section("progress", rows, err)
}

func (w *sinkWorker) aclRows(forLettersOnly bool) []string {
	note := ""
	if forLettersOnly {
		note = "\t(for dead letters)"
	}
	return []string{
		"RESOURCE\tPATTERN\tNAME\tOPERATIONS",
		"Group\tliteral\t" + w.group + "\tRead",
		"Topic\tliteral\t" + w.topic + "\tRead,DescribeConfigs",
		"TransactionalId\tprefixed\t" + txn.ID(w.group, "") + "\tWrite" + note,
		"Topic\tliteral\t" + w.journalTopic() + "\tRead,Write,DescribeConfigs,Create,Alter" + note,
		"Topic\tliteral\t" + w.letterTopic() + "\tWrite,DescribeConfigs,Create" + note,
		"Topic\tliteral\t" + w.redriveTopic() + "\tRead" + note,
	}
}

func (w *sinkWorker) topicRows(ctx context.Context) ([]string, error) {
	if err := w.findTopics(ctx); err != nil {
		return nil, err
	}
	input, err := w.inputSettings(ctx)
	journal, letters := w.ownTopics(input)
	return []string{
		"NAME\tROLE\tPARTITIONS\tSETTINGS",
		fmt.Sprintf("%s\tinput\t%d\t-", input.Name, input.Partitions),
		fmt.Sprintf("%s\tchangelog\t%d\t%s", journal.Name, journal.Partitions, journal.SettingsText()),
		fmt.Sprintf("%s\tdead-letters\t%d\t%s", letters.Name, letters.Partitions, letters.SettingsText()),
	}, err
}

// progressRows judges each partition as a takeover would, and says how much there is to land.
func (d Destination[T]) progressRows(ctx context.Context, w *sinkWorker) ([]string, error) {
	if d.Store == nil && d.Database.Peek == nil {
		return nil, nil
	}
	input := w.known.Load().input
	journal, err := w.lookUp(ctx, w.journalTopic())
	if err != nil {
		return nil, err
	}
	var begun int
	var left int64
	for index := range input.Partitions {
		t := &task{sinkWorker: w, id: coordinator.TaskID{Stage: stageName, Partition: index}}
		span, err := topics.SpanOf(ctx, w.client, input.Partition(index))
		if err != nil {
			return nil, err
		}
		next, found, err := d.peek(ctx, t, journal)
		if err != nil {
			return nil, err
		}
		if found {
			begun, span.Start = begun+1, next
		}
		left += max(0, span.End-span.Start)
	}
	return []string{fmt.Sprintf("%d of %d partitions have an offset, and %d offsets are still to be read", begun, input.Partitions, left)}, nil
}

func (d Destination[T]) peek(ctx context.Context, t *task, journal topics.Info) (next int64, found bool, err error) {
	inputs := t.reads()
	if d.Store == nil {
		at, found, err := d.Database.Peek(ctx, t.partitionOf(inputs[0], uuid.Nil))
		if found && err == nil {
			_, err = d.Database.checkHeld(ctx, t, inputs[0], at)
		}
		return at.Offset, found, err
	}
	offsets, err := txn.CommittedOffsets(ctx, t.offsets, t.offsetsQuery())
	if err != nil {
		return 0, false, err
	}
	j, err := t.readJournal(ctx, journal, sinkformat.Store, offsets)
	if err != nil {
		return 0, false, err
	}
	found = j.record.Last.Number > 0
	if d.Store.Check != nil {
		if err := d.Store.Check(ctx, journal.ID, found, false); err != nil {
			return 0, false, err
		}
	}
	verdict, err := j.judge(ctx, inputs)
	if err != nil {
		return 0, false, err
	}
	return verdict.Inputs[0].Offset, found, nil
}
