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

// Fate is what has become of a dead letter. Only that of a waiting one can change.
type Fate string

// The fates.
const (
	Waiting   Fate = "waiting"
	Redriven  Fate = "redriven"
	Discarded Fate = "discarded"
)

// DeadLetter is one record of a job's dead letter topic.
type DeadLetter struct {
	ID     LetterID
	Fate   Fate
	Letter deadletter.Letter
	// Invalid is set, and Letter is not, if the record is no dead letter that this build can read.
	Invalid    error
	FailedAt   time.Time // for an invalid one, when it was written
	Key, Value []byte
	Headers    []kgo.RecordHeader // those of the record that failed

	rekeyed bool
	gapFrom int64 // from this offset up to its own, the topic holds no letter
}

// Cause is the letter's error, or why it is invalid.
func (d *DeadLetter) Cause() string {
	if d.Invalid != nil {
		return d.Invalid.Error()
	}
	return d.Letter.Error
}

// Payload is the user's value, without what a re-key has put before it.
func (d *DeadLetter) Payload() ([]byte, error) {
	if !d.rekeyed || d.Value == nil {
		return d.Value, nil
	}
	return task.Payload(d.Value)
}

// mailbox is a job's dead letter topic, up to where it ended when it was opened.
type mailbox struct {
	*Job
	letters  topics.Info
	notes    topics.Info // the zero Info before the first redrive or discard
	spans    []fetch.Span
	progress []*progress
}

func (j *Job) openMailbox(ctx context.Context) (*mailbox, error) {
	name := names.DeadLetters(j.name)
	found, err := topics.Describe(ctx, j.client, name, j.progressTopic())
	if err != nil {
		return nil, err
	}
	m := &mailbox{Job: j, letters: found.Topics[name], notes: found.Topics[j.progressTopic()]}
	if m.letters.Name == "" {
		return nil, fmt.Errorf("there is no topic %s: job %s has never run on this cluster, or the topic was deleted", name, j.name)
	}
	m.spans = make([]fetch.Span, m.letters.Partitions)
	for index := range m.letters.Partitions {
		if m.spans[index], err = j.spanOf(ctx, m.letters.Partition(index)); err != nil {
			return nil, err
		}
	}
	m.progress, err = j.readProgress(ctx, m.letters, m.notes, stopAtOpen)
	return m, err
}

// each visits the chosen letters of one partition in order: all of them, or those that are waiting.
func (m *mailbox) each(ctx context.Context, p *progress, only Selection, all bool, visit func(*DeadLetter) error) error {
	log := only.within(p.partition.Index, m.spans[p.partition.Index])
	if !all {
		log.Start = max(log.Start, p.first())
	}
	next := log.Start
	return m.scanner(awaitOpen).Scan(ctx, p.partition, log, func(r *fetch.Record) (bool, error) {
		d := &DeadLetter{ID: LetterID{p.partition.Index, r.Offset}, Fate: p.fate(r.Offset), gapFrom: next}
		next = r.Offset + 1
		if !all && d.Fate != Waiting {
			return true, nil
		}
		d.Key, d.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		d.Letter, d.Headers, d.Invalid = deadletter.Detach(r.Headers())
		d.FailedAt = d.Letter.FailedAt
		if d.Invalid != nil {
			d.FailedAt = time.UnixMilli(r.Timestamp).UTC()
		}
		_, d.rekeyed = m.between(d.Letter.Topic, "-repartition")
		if !only.has(d) {
			return true, nil
		}
		return true, visit(d)
	})
}

// eachOfAll is each for every partition.
func (m *mailbox) eachOfAll(ctx context.Context, only Selection, all bool, visit func(*DeadLetter) error) error {
	for _, p := range m.progress {
		if err := m.each(ctx, p, only, all, visit); err != nil {
			return err
		}
	}
	return nil
}

// eachByID visits the letters with the given ids, whatever their fate. It is an error if one does not exist.
func (m *mailbox) eachByID(ctx context.Context, ids []LetterID, visit func(*DeadLetter) error) error {
	if len(ids) == 0 {
		return nil
	}
	found := map[LetterID]bool{}
	err := m.eachOfAll(ctx, Selection{IDs: ids}, true, func(d *DeadLetter) error {
		found[d.ID] = true
		return visit(d)
	})
	if i := slices.IndexFunc(ids, func(id LetterID) bool { return !found[id] }); i >= 0 && err == nil {
		return fmt.Errorf("there is no letter %s in topic %s", ids[i], m.letters.Name)
	}
	return err
}

// DeadLetters visits the chosen letters: all of them, or those that are waiting.
func (j *Job) DeadLetters(ctx context.Context, only Selection, all bool, visit func(*DeadLetter) error) error {
	m, err := j.openMailbox(ctx)
	if err != nil {
		return err
	}
	if err := m.eachByID(ctx, only.IDs, func(*DeadLetter) error { return nil }); err != nil {
		return err
	}
	return m.eachOfAll(ctx, only, all, visit)
}
