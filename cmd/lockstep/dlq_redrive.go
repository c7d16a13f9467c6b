package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// maxMendedBytes is the most that is read of a mended value. No larger record can be sent back.
const maxMendedBytes = 64 << 20

func dlqRedriveCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive JOB",
		Short: "Send waiting dead letters back, exactly once",
		Long: `Send waiting dead letters back to the tasks in which they failed, with their bytes and headers. The job may be running.
Each is sent once, even if the command is interrupted or run twice. One that fails again is a new letter, for a later run.

With --value or --value-file, the one letter that --id names is sent with that value in place of its own.
To give an Avro or Protobuf value as JSON, run the job's own binary with --redrive.`,
	}
	var (
		opts        repair.RedriveOptions
		value, file string
		raw         bool
	)
	flags := cmd.Flags()
	flags.BoolVar(&opts.ToInput, "to-input", false, "send each to the topic that it came from, where all its readers see it")
	flags.StringVar(&value, "value", "", "send this `text` as the letter's value")
	flags.StringVar(&file, "value-file", "", "send the text of this `file`, or of - for standard input, as the letter's value")
	flags.BoolVar(&raw, "raw", false, "take the bytes of --value-file as they are")
	cmd.MarkFlagsMutuallyExclusive("value", "value-file")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		mended := []byte(value)
		switch {
		case flags.Changed("value-file"):
			if mended, err = readMended(file, cmd.InOrStdin(), raw); err != nil {
				return fmt.Errorf("--value-file: %w", err)
			}
		case raw:
			return errors.New("--raw is for --value-file")
		case !flags.Changed("value"):
			return nil
		}
		// It is more often a shell's variable that is not set, or a pipe whose writer has failed.
		if len(mended) == 0 && !raw {
			return errors.New("the mended value is empty: if that is meant, give an empty --value-file with --raw")
		}
		opts.Mend = func(d *repair.DeadLetter) ([]byte, []kgo.RecordHeader, error) { return mended, d.Headers, nil }
		return nil
	}
	return onLetters(cmd, settings, func(ctx context.Context, job *repair.Job, only repair.Selection) error {
		left := 0
		opts.Only = only
		opts.Left = func(d *repair.DeadLetter, why string) {
			left++
			fmt.Fprintf(cmd.ErrOrStderr(), "letter %s is not redrivable: %s\n", d.ID, termtext.Safe(why))
		}
		sent, err := job.Redrive(ctx, opts)
		if err == nil || sent > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "Sent back: %d. Not redrivable: %d.\n", sent, left)
		}
		return err
	})
}

// readMended returns a file's bytes or, unless raw is set, its text without what editors add: a byte order mark,
// carriage returns before line feeds, and line ends at the end.
func readMended(file string, in io.Reader, raw bool) ([]byte, error) {
	opened, err := textfile.Open(file, in)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	in = opened
	if !raw {
		in = textfile.Decode(in)
	}
	value, err := io.ReadAll(io.LimitReader(in, maxMendedBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(value) > maxMendedBytes:
		return nil, fmt.Errorf("it is larger than %d bytes", maxMendedBytes)
	case raw:
		return value, nil
	case !textfile.IsText(value):
		return nil, fmt.Errorf("it %w; for a value that is no text, add --raw", textfile.ErrNotText)
	}
	return bytes.TrimRight(bytes.ReplaceAll(value, []byte("\r\n"), []byte("\n")), "\n"), nil
}
