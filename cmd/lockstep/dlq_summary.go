package main

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/repair"
)

func dlqSummaryCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "summary JOB",
		Short: "Count the waiting dead letters by their error",
		Long: `Count the waiting dead letters by their stage and error. Errors that differ only in quotations, or in words with a digit,
count as one, and show "*" and # in their place. --error takes an error as it is shown here.`,
	}
	return dlqShowCommand(cmd, settings, "print one JSON object a line", summaryAsTable, summaryAsJSON)
}

func summarize(walk letterWalk) ([]*repair.ErrorGroup, error) {
	var summary repair.Summary
	err := walk(func(d *repair.DeadLetter) error {
		summary.Add(d)
		return nil
	})
	return summary.Groups(), err
}

func summaryAsTable(walk letterWalk, out io.Writer) error {
	groups, err := summarize(walk)
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		_, err = fmt.Fprintln(out, noLetters)
		return err
	}
	return printErrorGroups(out, groups)
}

func printErrorGroups(out io.Writer, groups []*repair.ErrorGroup) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	groupsRow(table, "LETTERS", "STAGE", "FIRST", "LAST", "EXAMPLE", "ERROR")
	for _, g := range groups {
		groupsRow(table, strconv.Itoa(g.Letters), g.Stage, g.First.Format(time.RFC3339), g.Last.Format(time.RFC3339), g.Example, g.Error)
	}
	return table.Flush()
}

func summaryAsJSON(walk letterWalk, out io.Writer) error {
	groups, err := summarize(walk)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = printJSONLine(out, groups[i])
	}
	return err
}
