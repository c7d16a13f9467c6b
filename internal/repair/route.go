package repair

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	// maxRecordBytes is the largest record that is sent, whatever its topic would take.
	maxRecordBytes = 64 << 20
	// batchOverhead is the most that a batch and one record in it take beside the record's key, value and headers.
	batchOverhead = 128
)

// router turns dead letters into the records that send them back.
type router struct {
	*Job
	toInput bool
	mend    Mend
	known   *survey
	reads   map[string][]string    // each stage's inputs, without their generation
	inputs  map[string]topics.Info // with their settings
}

func (j *Job) newRouter(ctx context.Context, opts RedriveOptions) (*router, error) {
	known, err := j.survey(ctx, stopAtOpen)
	if err != nil {
		return nil, err
	}
	r := &router{Job: j, toInput: opts.ToInput, mend: opts.Mend, known: known, reads: map[string][]string{}}
	for _, st := range known.stages {
		for _, topic := range st.inputs() {
			r.reads[st.name] = append(r.reads[st.name], names.Plain(j.name, topic))
		}
	}
	found, err := topics.Describe(ctx, j.client, known.inputs()...)
	r.inputs = found.Topics
	return r, err
}

// route returns the record that sends a letter back, or else why there is none.
func (r *router) route(ctx context.Context, d *DeadLetter) (record *kgo.Record, obstacle string, err error) {
	if obstacle := r.obstacle(d); obstacle != "" {
		return nil, obstacle, nil
	}
	l := d.Letter
	record = &kgo.Record{Key: d.Key, Value: d.Value, Headers: d.Headers}
	if l.Omitted {
		if record, err = r.original(ctx, d); record == nil {
			return nil, fmt.Sprintf("it was too large to keep, and %s[%d] no longer holds it", l.Topic, l.Partition), err
		}
		l.Mended = false
	}
	if r.mend != nil {
		if err := r.mendRecord(*d, record); err != nil {
			return nil, "", err
		}
		l.Mended = true
	}
	limit := maxRecordBytes
	if record.Partition = r.owner(l, record.Key); r.toInput {
		record.Topic, limit = r.inputOf(l).Name, min(limit, r.inputOf(l).MaxBytes())
		if l.Origin.Topic != "" {
			record.Headers = append(slices.Clip(record.Headers), kgo.RecordHeader{Key: deadletter.OriginHeader, Value: l.Origin.Append(nil)})
		}
		if l.Timestamp >= 0 {
			record.Timestamp = time.UnixMilli(l.Timestamp)
		}
	} else {
		l.Omitted = false
		record.Topic, record.Headers = r.known.naming.Redrive(l.Stage), l.Attach(record.Headers)
	}
	if size := batchSize(record); size > limit {
		return nil, fmt.Sprintf("it needs %d bytes, and no more than %d can be sent to %s", size, limit, record.Topic), nil
	}
	return record, "", nil
}

// owner returns the task that has a letter's key now.
func (r *router) owner(l deadletter.Letter, key []byte) int32 {
	return r.known.naming.Generation.Owner(l.Stage, key, l.Partition, r.known.stage(l.Stage).changelog.Partitions)
}

// inputOf returns the topic that has taken the place of a letter's own, which may be of an earlier generation.
func (r *router) inputOf(l deadletter.Letter) topics.Info {
	if r.internal(l.Topic) {
		return r.inputs[r.known.naming.Generation.Number.Of(names.Plain(r.name, l.Topic))]
	}
	return r.inputs[l.Topic]
}

// checkStillCurrent runs when a redrive's records are written, and before they commit. A rescale that begins later
// waits for them, and takes them along. One that has begun may already have read its topics.
func (r *router) checkStillCurrent(ctx context.Context) error {
	held, err := r.IsHeld(ctx)
	if err != nil {
		return err
	}
	generation, err := r.generation(ctx)
	if err == nil && (held || generation.Number != r.known.naming.Generation.Number) {
		return fmt.Errorf("job %s is being reset, rescaled or restored: run the redrive again when that is done", r.name)
	}
	return err
}

// mendRecord replaces the user's value in a letter's record. A re-keyed one keeps its times.
func (r *router) mendRecord(d DeadLetter, record *kgo.Record) (err error) {
	d.Key, d.Value, d.Headers = record.Key, record.Value, record.Headers
	if record.Value, record.Headers, err = r.mend(&d); err == nil && d.rekeyed {
		record.Value, err = task.WithPayload(d.Value, record.Value)
	}
	return err
}

func (r *router) obstacle(d *DeadLetter) string {
	l := d.Letter
	switch {
	case d.Invalid != nil:
		return d.Invalid.Error()
	case l.Timer != "":
		return fmt.Sprintf("it is no record: timer %q failed when its time came", l.Timer)
	case !slices.Contains(r.reads[l.Stage], names.Plain(r.name, l.Topic)):
		// The stage would stop on it.
		return fmt.Sprintf("no commit record shows that stage %q still reads %q", l.Stage, l.Topic)
	case l.Partition < 0 || r.owner(l, d.Key) >= r.known.stage(l.Stage).changelog.Partitions:
		return fmt.Sprintf("stage %s has no partition %d", l.Stage, l.Partition)
	case r.toInput && r.owner(l, d.Key) >= r.inputOf(l).Partitions:
		return fmt.Sprintf("%s[%d] no longer exists", l.Topic, l.Partition)
	}
	return ""
}

// original fetches the record that a letter points to, or returns nil if it is gone.
func (r *router) original(ctx context.Context, d *DeadLetter) (record *kgo.Record, err error) {
	l, source := d.Letter, r.inputs[d.Letter.Topic]
	if l.Partition >= source.Partitions {
		return nil, nil
	}
	at := source.Partition(l.Partition)
	log, err := r.spanOf(ctx, at)
	if err != nil || l.Offset < log.Start || l.Offset >= log.End {
		return nil, err
	}
	err = r.scanner(stopAtOpen).Scan(ctx, at, fetch.Span{Start: l.Offset, End: l.Offset + 1}, func(found *fetch.Record) (bool, error) {
		// In a re-created topic, that offset holds some other record.
		if found.Timestamp == l.Timestamp {
			record = &kgo.Record{Key: bytes.Clone(found.Key), Value: bytes.Clone(found.Value), Headers: fetch.ReadHeaders(bytes.Clone(found.RawHeaders))}
			if l.Origin.Topic != "" {
				record.Headers, _ = deadletter.CutOrigin(record.Headers) // The letter has it.
			}
		}
		return false, nil
	})
	return record, err
}

// batchSize is the size of a batch that holds the record alone, uncompressed.
func batchSize(r *kgo.Record) int {
	return batchOverhead + len(r.Key) + len(r.Value) + len(fetch.AppendHeaders(nil, r.Headers))
}
