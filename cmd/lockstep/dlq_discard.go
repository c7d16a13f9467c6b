package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/repair"
)

func dlqDiscardCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard JOB",
		Short: "Give waiting dead letters up, so that no redrive sends them",
		Long: `Give waiting dead letters up for good, so that no redrive sends them. It shows which, and acts only with --execute.
They stay in their topic, where list --all shows them. The job may be running.`,
	}
	execute := cmd.Flags().Bool("execute", false, "discard them")
	return onLetters(cmd, settings, func(ctx context.Context, job *repair.Job, only repair.Selection) error {
		var chosen repair.Summary
		out := cmd.OutOrStdout()
		discarded, err := job.Discard(ctx, repair.DiscardOptions{Only: only, DryRun: !*execute, Chosen: chosen.Add})
		groups := chosen.Groups()
		if err == nil && len(groups) > 0 {
			err = printErrorGroups(out, groups)
		}
		switch {
		case err != nil && discarded == 0:
		case *execute:
			fmt.Fprintf(out, "Discarded: %d.\n", discarded)
		case len(groups) == 0:
			fmt.Fprintln(out, "There are no dead letters to discard.")
		default:
			fmt.Fprintln(out, "Nothing was changed. Add --execute to discard these for good.")
		}
		return err
	})
}
