package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

func init() { commands = append(commands, groupsCommand) }

const groupsTimeout = time.Minute

// A groupsAnswer is what a groups command prints, as JSON or as text.
type groupsAnswer interface{ writeText(w io.Writer) }

type groupsQuery func(ctx context.Context, admin *kadm.Client, args []string) (groupsAnswer, error)

func groupsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups",
		Short: "List, describe and delete consumer groups",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	settings := connection(cmd)
	asJSON := cmd.PersistentFlags().Bool("json", false, "print JSON instead of tables")
	add := func(sub *cobra.Command, query groupsQuery) *cobra.Command {
		sub.RunE = func(sub *cobra.Command, args []string) error {
			answer, err := askAboutGroups(sub.Context(), settings, query, args)
			if err != nil {
				return err
			}
			return printGroupsAnswer(sub.OutOrStdout(), answer, *asJSON)
		}
		cmd.AddCommand(sub)
		return sub
	}

	var filter groupFilter
	list := add(&cobra.Command{Use: "list", Short: "List groups", Args: cobra.NoArgs}, filter.list)
	list.Flags().StringSliceVar(&filter.states, "state", nil, "only groups in these states: "+strings.Join(groupStates, ", "))
	list.Flags().StringVar(&filter.topic, "topic", "", "only groups that read this topic or have offsets in it")
	add(&cobra.Command{Use: "describe GROUP", Short: "Show a group's members, assignment, offsets and lag", Args: cobra.ExactArgs(1)}, describeGroup)
	add(&cobra.Command{Use: "delete GROUP", Short: "Delete a group without members, and its offsets", Args: cobra.ExactArgs(1)}, deleteGroup)
	return cmd
}

func askAboutGroups(ctx context.Context, settings *conn.Settings, query groupsQuery, args []string) (groupsAnswer, error) {
	client, err := reach(ctx, settings)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, groupsTimeout)
	defer cancel()
	answer, err := query(ctx, kadm.NewClient(client), args)
	return answer, conn.Explain(err)
}

func printGroupsAnswer(out io.Writer, answer groupsAnswer, asJSON bool) error {
	if !asJSON {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		answer.writeText(table)
		return table.Flush()
	}
	encoded, err := json.MarshalIndent(answer, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s\n", termtext.SafeJSON(string(encoded)))
	return err
}

// groupsRow writes one line of a table. Any cell may hold a client's text.
func groupsRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		if cells[i] = termtext.Safe(cell); cell == "" {
			cells[i] = "-"
		}
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

type groupDeleted struct {
	Group string `json:"deleted"`
}

func (d groupDeleted) writeText(w io.Writer) { fmt.Fprintf(w, "Deleted group %q.\n", d.Group) }

func deleteGroup(ctx context.Context, admin *kadm.Client, args []string) (groupsAnswer, error) {
	switch _, err := admin.DeleteGroup(ctx, args[0]); {
	case errors.Is(err, kerr.GroupIDNotFound):
		return nil, noSuchGroup(args[0])
	case errors.Is(err, kerr.NonEmptyGroup):
		return nil, fmt.Errorf("group %q still has members: stop them, or wait for their sessions to end", args[0])
	case err != nil:
		return nil, fmt.Errorf("delete group %q: %w", args[0], err)
	}
	return groupDeleted{args[0]}, nil
}

func noSuchGroup(group string) error {
	return fmt.Errorf("there is no group %q (see lockstep groups list)", group)
}
