package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// statusPatience leaves time for a round that waits for a silent worker.
const statusPatience = 20 * time.Second

func init() { commands = append(commands, statusCommand) }

// jobStatus is what the command finds out.
type jobStatus struct {
	status.Job
	Hot status.HotKeys `json:"hot"`
}

func statusCommand() *cobra.Command {
	var address, tokenFile string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status JOB",
		Short: "Show a running job's workers, tasks, lag, busy steps, hot keys and rounds",
		Long: "Show what the status page shows. The brokers know each worker's HTTP address, and each is asked.\n" +
			"With --address, one worker is asked for the whole job and the brokers are not.",
		Args: cobra.ExactArgs(1),
	}
	settings := connection(cmd)
	cmd.Flags().StringVar(&address, "address", "", "the `host:port` of one worker's HTTP port")
	cmd.Flags().StringVar(&tokenFile, "query-token-file", "", "a `file` with the workers' query token, which they want before they show hot keys")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var token string
		if tokenFile != "" {
			if token, err = conn.ReadSecret(tokenFile); err != nil {
				return fmt.Errorf("--query-token-file: %w", err)
			}
		}
		var job jobStatus
		if address != "" {
			job, err = statusFromWorker(cmd.Context(), address, args[0], token)
		} else if job.Job, err = statusFromGroup(cmd.Context(), settings, args[0]); err == nil {
			job.Hot = status.GatherKeys(cmd.Context(), status.NewClient(), job.Name, token, job.Workers)
		}
		switch {
		case err != nil:
			return errors.New(termtext.Safe(err.Error()))
		case asJSON:
			return json.NewEncoder(cmd.OutOrStdout()).Encode(job)
		}
		return printStatus(cmd.OutOrStdout(), job.Job, job.Hot)
	}
	return cmd
}

func statusFromWorker(ctx context.Context, address, name, token string) (job jobStatus, err error) {
	if parsed, err := url.Parse(address); err == nil && strings.HasPrefix(address, "http://") {
		address = parsed.Host
	}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	job.Job, err = status.Fetch(ctx, status.NewClient(), address)
	if err != nil {
		return job, fmt.Errorf("ask the worker at %s: %w", address, err)
	}
	if job.Name != name {
		return job, fmt.Errorf("the worker at %s runs job %q, not %q", address, job.Name, name)
	}
	job.Hot = status.FetchKeys(ctx, status.NewClient(), address, name, token)
	return job, nil
}

func statusFromGroup(ctx context.Context, settings *conn.Settings, name string) (status.Job, error) {
	client, err := reach(ctx, settings)
	if err != nil {
		return status.Job{}, err
	}
	defer client.Close()
	members, err := backoff.Retry(ctx, func() ([]status.Member, error) {
		members, err := status.Members(ctx, client, name)
		if err != nil && !errors.Is(err, status.ErrRound) {
			return nil, backoff.Permanent(err)
		}
		return members, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(statusPatience))
	if err != nil {
		return status.Job{}, conn.Explain(err)
	}
	if len(members) == 0 {
		return status.Job{}, fmt.Errorf("no worker of job %q is running", name)
	}
	workers, unreachable := status.Gather(ctx, status.NewClient(), name, members, true)
	if len(workers) == 0 {
		first := unreachable[0]
		return status.Job{}, fmt.Errorf("no worker of job %q can be reached from here (%s: %s): pass --address", name, first.Instance, first.Error)
	}
	return status.Combine(name, workers, unreachable), nil
}
