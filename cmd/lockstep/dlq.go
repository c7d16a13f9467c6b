package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/when"
)

func init() { commands = append(commands, dlqCommand) }

func dlqCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Show a job's dead letters, and send them back or discard them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	settings := connection(cmd)
	cmd.AddCommand(dlqSummaryCommand(settings), dlqListCommand(settings), dlqRedriveCommand(settings), dlqDiscardCommand(settings))
	return cmd
}

// onLetters completes a command that takes a job, and the flags that choose among its letters.
func onLetters(cmd *cobra.Command, settings *conn.Settings, act func(context.Context, *repair.Job, repair.Selection) error) *cobra.Command {
	only := selectionFlags(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("key", "key-base64")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !only.Until.IsZero() && !only.Since.Before(only.Until) {
			return errors.New("--since must be before --until")
		}
		return onJob(cmd.Context(), settings, args[0], func(ctx context.Context, job *repair.Job) error { return act(ctx, job, *only) })
	}
	return cmd
}

// selectionFlags declares the flags that fill a selection as they are parsed.
func selectionFlags(flags *pflag.FlagSet) *repair.Selection {
	only, now := new(repair.Selection), time.Now()
	// An empty value, as from a shell's variable that is not set, must not choose every letter.
	text := func(into *string) func(string) error {
		return func(value string) error {
			if *into = value; value == "" {
				return errors.New("it is empty")
			}
			return nil
		}
	}
	moment := func(into *time.Time) func(string) error {
		return func(value string) (err error) {
			if *into, err = when.Parse(value, now); err == nil && into.IsZero() {
				return fmt.Errorf("use %s", when.Forms)
			}
			return err
		}
	}
	hasKey := func(key []byte) {
		only.Key = func(d *repair.DeadLetter) bool { return d.Key != nil && bytes.Equal(d.Key, key) }
	}
	singleFlag(flags, "error", "only letters whose error holds this `text`, which may be copied from the summary", text(&only.Error))
	singleFlag(flags, "stage", "only letters of this `stage`", text(&only.Stage))
	singleFlag(flags, "since", "only letters that failed at this `time` or later: "+when.Forms, moment(&only.Since))
	singleFlag(flags, "until", "only letters that failed before this `time`", moment(&only.Until))
	singleFlag(flags, "key", "only letters whose key is this `text`", func(key string) error {
		hasKey([]byte(key))
		return nil
	})
	singleFlag(flags, "key-base64", "only letters whose key is these `bytes`, as list --json shows them", func(encoded string) error {
		key, err := base64.StdEncoding.DecodeString(encoded)
		hasKey(key)
		return err
	})
	flags.Func("id", "only the letters with these `ids`, such as 0@17,0@21; may be repeated", func(list string) error {
		for item := range strings.SplitSeq(list, ",") {
			id, err := repair.ParseLetterID(item)
			if err != nil {
				return err
			}
			only.IDs = append(only.IDs, id)
		}
		return nil
	})
	return only
}

// singleFlag declares a flag that is refused the second time, when its first value would otherwise be dropped.
func singleFlag(flags *pflag.FlagSet, name, usage string, set func(string) error) {
	flags.Func(name, usage, func(value string) error {
		if flags.Changed(name) {
			return errors.New("it may be given only once")
		}
		return set(value)
	})
}
