package letters

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// valueShare is the part of --memory that a file with a value may take.
const valueShare = 16

// ReadValue returns the text of a file, or of standard input for the name -.
func ReadValue(job *operate.Job, name string) ([]byte, error) {
	file, err := textfile.Open(name, os.Stdin)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limit := job.Memory / valueShare
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(file), limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s has more than the %d bytes that --memory allows a value", name, limit)
	}
	return text, err
}

// Redrive shows a letter with a value that is given as JSON in place of its own. If execute is set, it sends it back.
func Redrive(ctx context.Context, job *operate.Job, letter string, value []byte, execute bool) error {
	id, err := repair.ParseLetterID(letter)
	if err != nil {
		return err
	}
	var shown bytes.Buffer
	mend := func(d *repair.DeadLetter) ([]byte, []kgo.RecordHeader, error) {
		shown.Reset()
		mended, err := withValue(job, d, value, &shown)
		return mended.Value, mended.Headers, err
	}
	sent, err := job.Repair.Redrive(ctx, repair.RedriveOptions{Only: repair.Selection{IDs: []repair.LetterID{id}}, Mend: mend, DryRun: !execute})
	switch {
	case err != nil:
		return err
	case !execute:
		shown.WriteString("To send it back so, add --execute.\n")
	default:
		fmt.Fprintf(&shown, "Sent back: %d.\n", sent)
	}
	_, err = shown.WriteTo(job.Out)
	return err
}

// withValue returns a letter's record with another value, and prints both.
func withValue(job *operate.Job, d *repair.DeadLetter, value []byte, out io.Writer) (mended kgo.Record, err error) {
	codecs := recordsOf(job, d.Letter)
	if codecs.Values == nil {
		return mended, fmt.Errorf("letter %s is from %s, which stage %s of this build does not read", d.ID, d.Letter.Topic, d.Letter.Stage)
	}
	encoded, err := codecs.Values.Parse(value)
	if err != nil {
		return mended, fmt.Errorf("the value: %w", err)
	}
	mended.Key = d.Key
	mended.Headers, mended.Value = codecs.ValueIDs.Split(d.Headers, encoded)
	before, beforeErr := describe(job, d)
	after, afterErr := show(codecs, d.ID, &mended)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return mended, err
	}
	return mended, errors.Join(operate.PrintJSON(out, "- ", before), operate.PrintJSON(out, "+ ", after))
}
