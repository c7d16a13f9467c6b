package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

func init() { commands = append(commands, resetCommand) }

func resetCommand() *cobra.Command {
	var (
		request            repair.Request
		to                 string
		acceptGap, execute bool
	)
	cmd := &cobra.Command{
		Use:   "reset JOB (--to PLACE | --accept-gap)",
		Short: "Move a stopped job's inputs, keeping or dropping its state",
		Long: `Move a stopped job's inputs, keeping or dropping its state. It prints its plan, and acts only with --execute.
If it is interrupted, run it again. Workers notice by themselves that their local state is out of date.

PLACE is one of:
  start, end                      the first offset that is kept, or the present end
  committed                       where the job's state has it, undoing offsets that another tool has moved
  2026-01-31T12:00:00Z            the first record at or after that time, by its Kafka timestamp
  24h, 7d                         likewise for the time that long ago, counted from each run of this command
  payments:0=120,payments:1=77    the next offset to read in each partition; with one input, 0=120,1=77`,
		Args: cobra.ExactArgs(1),
	}
	settings := connection(cmd)
	cmd.Flags().StringVar(&to, "to", "", "the `PLACE` to go on from")
	cmd.Flags().BoolVar(&acceptGap, "accept-gap", false, "move only offsets whose records are gone, to the nearest that exists")
	cmd.Flags().StringSliceVar(&request.Inputs, "input", nil, "move only this `TOPIC`; may be repeated")
	cmd.Flags().BoolVar(&request.DropState, "drop-state", false, "delete all tables, timers and event time")
	cmd.Flags().BoolVar(&execute, "execute", false, "carry the plan out")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if acceptGap == (to != "") {
			return errors.New("pass either --to or --accept-gap")
		} else if acceptGap {
			request.To = repair.AcceptGap()
		} else if request.To, err = repair.ParseTarget(to); err != nil {
			return fmt.Errorf("--to %w", err)
		}
		return onJob(cmd.Context(), settings, args[0], func(ctx context.Context, job *repair.Job) error {
			return reset(ctx, job, request, execute, cmd.OutOrStdout())
		})
	}
	return cmd
}

// onJob runs act on the job of that name.
func onJob(ctx context.Context, settings *conn.Settings, name string, act func(context.Context, *repair.Job) error) error {
	client, err := reach(ctx, settings, kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	job, err := repair.Open(client, name)
	if err != nil {
		return err
	}
	defer job.Close()
	if err = act(ctx, job); err != nil && ctx.Err() != nil {
		return errors.New("interrupted; the command can be run again")
	}
	return conn.Explain(err)
}

func reset(ctx context.Context, job *repair.Job, request repair.Request, execute bool, out io.Writer) (err error) {
	var plan repair.Plan
	show := func(p repair.Plan) { plan = p; printResetPlan(out, p) }
	if execute {
		err = job.Reset(ctx, request, show)
	} else if plan, err = job.PlanReset(ctx, request); err == nil {
		show(plan)
	}
	switch {
	case err != nil:
	case !plan.Changes:
		fmt.Fprintln(out, "There is nothing to change.")
	case execute:
		fmt.Fprintln(out, "Done. Start the job.")
	default:
		fmt.Fprintln(out, "Nothing was changed. Add --execute to carry this out.")
	}
	return err
}

func printResetPlan(out io.Writer, plan repair.Plan) {
	moves := slices.DeleteFunc(slices.Clone(plan.Moves), func(m repair.Move) bool { return effectOf(m) == "" })
	if len(moves) > 0 {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		groupsRow(table, "INPUT", "PARTITION", "FROM", "TO", "EFFECT")
		for _, m := range moves {
			groupsRow(table, m.Topic, fmt.Sprint(m.Partition), offsetText(m.From), offsetText(m.To), effectOf(m))
		}
		table.Flush()
		fmt.Fprintln(out)
	}
	if staying := len(plan.Moves) - len(moves); staying > 0 {
		fmt.Fprintf(out, "Partitions whose offsets stay: %d.\n", staying)
	}
	for _, d := range plan.Dropped {
		if d.Partitions > 0 {
			fmt.Fprintf(out, "Topic %s is deleted, and created again with %s.\n", d.Topic, partitionCount(d.Partitions))
		} else {
			fmt.Fprintf(out, "Topic %s is deleted. The job creates it again.\n", d.Topic)
		}
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(out, termtext.Safe(note))
	}
}

func offsetText(offset int64) string {
	if offset == repair.Unknown {
		return ""
	}
	return strconv.FormatInt(offset, 10)
}

// effectOf is empty for a partition that stays where it is.
func effectOf(m repair.Move) string {
	switch {
	case m.Recreated:
		return "takes up the re-created topic"
	case m.From == repair.Unknown:
		return "starts there"
	case m.To > m.From:
		return fmt.Sprintf("skips %d offsets", m.To-m.From)
	case m.To < m.From:
		return fmt.Sprintf("goes back %d offsets", m.From-m.To)
	case m.Group != m.To && m.Group != repair.Unknown:
		return fmt.Sprintf("puts the group's offset back from %d", m.Group)
	}
	return ""
}
