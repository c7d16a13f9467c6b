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

// tableRows is how many rows are aligned together, and so held in memory.
const tableRows = 1000

// A letterWalk visits the letters that a command was asked to show.
type letterWalk func(visit func(*repair.DeadLetter) error) error

// dlqShowCommand completes a command that only reads letters, and prints them in one of two ways.
func dlqShowCommand(cmd *cobra.Command, settings *conn.Settings, jsonUsage string, asTable, asJSON func(letterWalk, io.Writer) error) *cobra.Command {
	all := cmd.Flags().Bool("all", false, "also those that were sent back or discarded")
	wantJSON := cmd.Flags().Bool("json", false, jsonUsage)
	return onLetters(cmd, settings, func(ctx context.Context, job *repair.Job, only repair.Selection) error {
		walk := func(visit func(*repair.DeadLetter) error) error { return job.DeadLetters(ctx, only, *all, visit) }
		if *wantJSON {
			return asJSON(walk, cmd.OutOrStdout())
		}
		return asTable(walk, cmd.OutOrStdout())
	})
}

func dlqListCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{Use: "list JOB", Short: "Show the waiting dead letters"}
	return dlqShowCommand(cmd, settings, "print one JSON object a line, with key, value and header values in base64", listLettersAsTable, listLettersAsJSON)
}

const noLetters = "There are no dead letters to show."

func listLettersAsTable(walk letterWalk, out io.Writer) error {
	table, rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	err := walk(func(d *repair.DeadLetter) error {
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
		fmt.Fprintln(table, noLetters)
	}
	if flushed := table.Flush(); err == nil {
		return flushed
	}
	return err
}

func letterCells(d *repair.DeadLetter) []string {
	l, state := d.Letter, string(d.Fate)
	source := fmt.Sprintf("%s[%d]@%d", l.Topic, l.Partition, l.Offset)
	switch {
	case d.Invalid != nil:
		state, source = "unreadable", ""
	case l.Timer != "":
		state, source = "not redrivable", fmt.Sprintf("timer %s[%d]", l.Timer, l.Partition)
	case l.Origin.Topic != "":
		source = l.Origin.String() // The re-key's own topic is purged, so its offset leads nowhere.
	}
	if d.Fate != repair.Waiting {
		state = string(d.Fate)
	}
	if l.Mended {
		source += " (mended)"
	}
	return []string{d.ID.String(), state, d.FailedAt.Format(time.RFC3339), l.Stage, source, fmt.Sprintf("%.40s", d.Key), d.Cause()}
}

type listedLetter struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Redriven  bool              `json:"redriven"`
	Discarded bool              `json:"discarded"`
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

func listLettersAsJSON(walk letterWalk, out io.Writer) error {
	lines := bufio.NewWriter(out)
	err := walk(func(d *repair.DeadLetter) error {
		listed := listedLetter{
			Partition: d.ID.Partition, Offset: d.ID.Offset, Redriven: d.Fate == repair.Redriven, Discarded: d.Fate == repair.Discarded,
			Letter: d.Letter, Key: d.Key, Value: d.Value,
		}
		if d.Invalid != nil {
			listed.Invalid = d.Invalid.Error()
		}
		for _, h := range d.Headers {
			listed.Headers = append(listed.Headers, listedHeader(h))
		}
		return printJSONLine(lines, listed)
	})
	if flushed := lines.Flush(); err == nil {
		return flushed
	}
	return err
}

func printJSONLine[T listedLetter | *repair.ErrorGroup](out io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(out, termtext.SafeJSON(string(encoded)))
	}
	return err
}
