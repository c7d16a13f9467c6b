package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

func topicsDeleteCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete TOPIC...",
		Short: "Delete topics with all their records",
		Long:  "Delete topics with all their records. It acts only with --execute, and only if every one exists.",
		Args:  cobra.MinimumNArgs(1),
	}
	execute := cmd.Flags().Bool("execute", false, "delete them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := reach(cmd.Context(), settings)
		if err != nil {
			return err
		}
		defer client.Close()
		return conn.Explain(deleteTopics(cmd.Context(), client, args, *execute, cmd.OutOrStdout()))
	}
	return cmd
}

func deleteTopics(ctx context.Context, client *kgo.Client, names []string, execute bool, out io.Writer) error {
	found, err := topics.List(ctx, client, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, exists := found.Topics[name]; !exists {
			return fmt.Errorf("topic %q does not exist, so nothing was deleted", name)
		}
	}
	for _, name := range names {
		if !execute {
			fmt.Fprintf(out, "Topic %s, with %s, would be deleted. Add --execute to do so.\n", name, partitionCount(found.Topics[name].Partitions))
			continue
		}
		if err := topics.Delete(ctx, client, found.Topics[name]); err != nil {
			return err
		}
		fmt.Fprintf(out, "Deleted topic %s.\n", name)
	}
	return nil
}
