// Package letters shows a job's dead letters through its codecs, and sends one back with a value that is given as JSON.
// Choosing among letters, and sending each once, is package repair's.
package letters

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// line is one letter. A key or a value that JSON cannot say is there as bytes, and as text if it is that.
type line struct {
	ID    string          `json:"id"`
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`

	KeyText    string `json:"key_text,omitempty"`
	KeyBytes   []byte `json:"key_base64,omitzero"`
	ValueText  string `json:"value_text,omitempty"`
	ValueBytes []byte `json:"value_base64,omitzero"`
	Tombstone  bool   `json:"tombstone,omitempty"`
	Omitted    bool   `json:"omitted,omitempty"`

	Stage    string    `json:"stage,omitempty"`
	Source   string    `json:"source,omitempty"`
	Timer    string    `json:"timer,omitempty"`
	FailedAt time.Time `json:"failed_at,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// List prints the letters that are waiting.
func List(ctx context.Context, job *operate.Job) error {
	out := bufio.NewWriter(job.Out)
	err := job.Repair.DeadLetters(ctx, repair.Selection{}, false, func(d *repair.DeadLetter) error {
		l, err := describe(job, d)
		if err != nil {
			return err
		}
		return operate.PrintJSON(out, "", l)
	})
	return cmp.Or(err, out.Flush())
}

func describe(job *operate.Job, d *repair.DeadLetter) (line, error) {
	payload, err := d.Payload()
	if err != nil {
		return line{}, fmt.Errorf("letter %s: %w", d.ID, err)
	}
	l, err := show(recordsOf(job, d.Letter), d.ID, &kgo.Record{Key: d.Key, Value: payload, Headers: d.Headers})
	if err != nil {
		return line{}, fmt.Errorf("letter %s: %w", d.ID, err)
	}
	letter := d.Letter
	l.Stage, l.Timer, l.FailedAt, l.Error, l.Omitted = letter.Stage, letter.Timer, d.FailedAt, d.Cause(), letter.Omitted
	l.Tombstone = l.Tombstone && letter.Topic != "" && !letter.Omitted
	l.Source = cmp.Or(letter.Origin, deadletter.Origin{Topic: letter.Topic, Partition: letter.Partition, Offset: letter.Offset}).String()
	return l, nil
}

// recordsOf returns the codecs of the input that a letter is from. They are nil if it is from none that this build reads.
func recordsOf(job *operate.Job, letter deadletter.Letter) graph.Records {
	for _, stage := range job.Plan.Stages {
		for _, in := range stage.Inputs {
			reads := in.Topic(job.Name) == names.Plain(job.Name, letter.Topic) || job.Plan.Matches(job.Name, stage, letter.Topic)
			if reads && stage.Name == letter.Stage && letter.Topic != "" && in.Records != nil {
				return *in.Records
			}
		}
	}
	return graph.Records{}
}

// show returns a line with a record's key and value.
func show(codecs graph.Records, id repair.LetterID, r *kgo.Record) (line, error) {
	_, rawKey := codecs.KeyIDs.Join(r.Headers, r.Key)
	_, rawValue := codecs.ValueIDs.Join(r.Headers, r.Value)
	key, keyText, keyErr := showPart(codecs.Keys, rawKey)
	value, valueText, valueErr := showPart(codecs.Values, rawValue)
	return line{
		ID: id.String(), Tombstone: r.Value == nil,
		Key: key.JSON, KeyText: keyText, KeyBytes: key.Bytes,
		Value: value.JSON, ValueText: valueText, ValueBytes: value.Bytes,
	}, cmp.Or(keyErr, valueErr)
}

// showPart returns text too for what has no codec, or does not decode.
func showPart(form jsonform.Form, raw []byte) (shown jsonform.Shown, text string, err error) {
	shown.Bytes = raw
	if form != nil && raw != nil {
		shown, err = form.Show(raw)
	}
	if (form == nil || shown.Damage != nil) && textfile.IsText(raw) {
		text = string(raw)
	}
	return shown, text, err
}
