package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

func init() { commands = append(commands, dlqCommand) }

// tableRows is how many rows are aligned together, and so held in memory.
const tableRows = 1000

func dlqCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List a job's dead letters, and send them back",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	settings := connection(cmd)
	cmd.AddCommand(dlqListCommand(settings), dlqRedriveCommand(settings))
	return cmd
}

func dlqListCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{Use: "list JOB", Short: "Show the dead letters that have not been sent back", Args: cobra.ExactArgs(1)}
	all := cmd.Flags().Bool("all", false, "also show those that were sent back")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line, with key, value and header values in base64")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list := listLettersAsTable
		if *asJSON {
			list = listLettersAsJSON
		}
		return onJob(cmd.Context(), settings, args[0], func(ctx context.Context, job *repair.Job) error {
			return list(ctx, job, *all, cmd.OutOrStdout())
		})
	}
	return cmd
}

func listLettersAsTable(ctx context.Context, job *repair.Job, all bool, out io.Writer) error {
	table, rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	err := job.DeadLetters(ctx, all, func(d *repair.DeadLetter) error {
		if rows == 0 {
			groupsRow(table, "LETTER", "STATE", "FAILED AT", "STAGE", "SOURCE", "KEY", "ERROR")
		}
		groupsRow(table, letterCells(d)...)
		if rows++; rows%tableRows == 0 {
			return table.Flush()
		}
		return nil
	})
	if err == nil && rows == 0 {
		fmt.Fprintln(table, "There are no dead letters waiting.")
	}
	if flushed := table.Flush(); err == nil {
		return flushed
	}
	return err
}

func letterPlace(d *repair.DeadLetter) string { return fmt.Sprintf("%d@%d", d.At.Index, d.Offset) }

func letterCells(d *repair.DeadLetter) []string {
	l, key := d.Letter, fmt.Sprintf("%.40s", d.Key)
	if d.Invalid != nil {
		return []string{letterPlace(d), "unreadable", "", "", "", key, d.Invalid.Error()}
	}
	state, source := "waiting", fmt.Sprintf("%s[%d]@%d", l.Topic, l.Partition, l.Offset)
	if l.Timer != "" {
		state, source = "not redrivable", fmt.Sprintf("timer %s[%d]", l.Timer, l.Partition)
	} else if d.Redriven {
		state = "redriven"
	}
	return []string{letterPlace(d), state, l.FailedAt.Format(time.RFC3339), l.Stage, source, key, l.Error}
}

type listedLetter struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Redriven  bool              `json:"redriven"`
	Letter    deadletter.Letter `json:"letter,omitzero"`
	Invalid   string            `json:"invalid,omitempty"`
	Key       []byte            `json:"key"`
	Value     []byte            `json:"value"`
	Headers   []listedHeader    `json:"headers,omitempty"`
}

type listedHeader struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func listLettersAsJSON(ctx context.Context, job *repair.Job, all bool, out io.Writer) error {
	lines := bufio.NewWriter(out)
	err := job.DeadLetters(ctx, all, func(d *repair.DeadLetter) error {
		listed := listedLetter{Partition: d.At.Index, Offset: d.Offset, Redriven: d.Redriven, Letter: d.Letter, Key: d.Key, Value: d.Value}
		if d.Invalid != nil {
			listed.Invalid = d.Invalid.Error()
		}
		for _, h := range d.Headers {
			listed.Headers = append(listed.Headers, listedHeader(h))
		}
		encoded, err := json.Marshal(listed)
		if err == nil {
			_, err = fmt.Fprintln(lines, escapeForTerminal(string(encoded)))
		}
		return err
	})
	if flushed := lines.Flush(); err == nil {
		return flushed
	}
	return err
}

func dlqRedriveCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive JOB",
		Short: "Send the waiting dead letters back, exactly once",
		Long: `Send the waiting dead letters back to the tasks in which they failed, with their bytes and headers. The job may be running.
Each is sent once, even if the command is interrupted or run twice. One that fails again is a new letter, for a later run.`,
		Args: cobra.ExactArgs(1),
	}
	var opts repair.RedriveOptions
	cmd.Flags().BoolVar(&opts.ToInput, "to-input", false, "send each to the topic that it came from, where all its readers see it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		left := 0
		opts.Left = func(d *repair.DeadLetter, why string) {
			left++
			fmt.Fprintf(cmd.ErrOrStderr(), "letter %s is not redrivable: %s\n", letterPlace(d), termtext.Safe(why))
		}
		return onJob(cmd.Context(), settings, args[0], func(ctx context.Context, job *repair.Job) error {
			sent, err := job.Redrive(ctx, opts)
			if err == nil || sent > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Sent back: %d. Not redrivable: %d.\n", sent, left)
			}
			return err
		})
	}
	return cmd
}
