package runner

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/sinkformat"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

// batchOverhead is the most that a batch and one record in it take beside the record's key, value and headers.
const batchOverhead = 128

// A journal is a task's partition of the sink's changelog.
type journal struct {
	*task
	format  string
	topic   topics.Info
	letters topics.Info // zero until the first letter
	span    fetch.Span
	record  changelog.TaskRecord // its Last is kept up to date
	grouped map[string]*changelog.GroupOffset
}

// createJournal makes sure that the journal has a partition for each of the input's.
func (t *task) createJournal(ctx context.Context) (topics.Info, error) {
	spec, _ := t.ownTopics(t.known.Load().input)
	info, err := t.provide(ctx, spec)
	if err == nil {
		t.committer.journalBytes.Store(int32(min(info.MaxBytesToSend(), maxBatchBytes)))
	}
	return info, err
}

// openJournal reads the journal's ends once no earlier owner of the partition can change them.
func (t *task) openJournal(ctx context.Context, topic topics.Info, format string) (*journal, error) {
	if err := t.committer.with(ctx, func(*txn.Producer) error { return nil }); err != nil {
		return nil, err
	}
	query := t.offsetsQuery()
	query.OnWait = func(reason error) { t.wait.Set(reason.Error()) }
	query.Ours = func(o txn.Offset) bool {
		number, _ := changelog.ParseOffsetMetadata(o.Metadata)
		return number > 0
	}
	offsets, err := txn.StableOffsets(ctx, t.offsets, query)
	if err != nil {
		return nil, err
	}
	return t.readJournal(ctx, topic, format, offsets)
}

func (t *task) offsetsQuery() txn.Query {
	query := txn.Query{Partitions: []int32{t.id.Partition}}
	for _, topic := range t.reads() {
		query.Topics = append(query.Topics, txn.Topic{Name: topic.Name, ID: topic.ID})
	}
	return query
}

func (t *task) readJournal(ctx context.Context, topic topics.Info, format string, offsets []txn.Offset) (j *journal, err error) {
	j = &journal{task: t, format: format, topic: topic, grouped: map[string]*changelog.GroupOffset{}}
	j.record = changelog.TaskRecord{Job: t.config.Job, Stage: stageName, Changelog: topic.Partition(t.id.Partition)}
	for _, o := range offsets {
		number, err := changelog.ParseOffsetMetadata(o.Metadata)
		if err != nil {
			return nil, err
		}
		j.grouped[o.Topic] = &changelog.GroupOffset{Offset: o.Offset, Number: number}
	}
	if t.id.Partition >= topic.Partitions {
		return j, nil // --plan has come before the first run.
	}
	if j.span, err = topics.ConfirmedSpan(ctx, t.client, j.record.Changelog); err != nil {
		return nil, err
	}
	if j.record.Head, j.record.Tail, err = changelog.ReadEnds(ctx, t.scan, j.record.Changelog, j.span); err != nil {
		return nil, err
	}
	if found := j.record.Last.Settings[sinkformat.Setting]; j.record.Last.Number > 0 && found != format {
		return nil, failure.Refuse("%s is of the form %q, where this sink reads %q: run the release that wrote it, or give the sink another name", j.record.Changelog, found, format)
	}
	return j, nil
}

// scan is a [changelog.Scan] that does not sit out the transaction of a worker that is gone.
func (t *task) scan(ctx context.Context, p fetch.Partition, span fetch.Span, visit func(*fetch.Record) (bool, error)) error {
	onWait := func(wait fetch.Wait) error {
		t.wait.Set(wait.String())
		if wait.Open && t.member != nil {
			_ = txn.FenceNonMembers(ctx, t.offsets, kafkaPatience) // Failing that, it times out.
		}
		return nil
	}
	return fetch.Scanner{Fetcher: t.lookups, OnWait: onWait}.Scan(ctx, p, span, visit)
}

// letter makes the dead letter of a record. If that is too large to keep, the letter only points to it.
func (j *journal) letter(ctx context.Context, r *fetch.Record, cause error) (kgo.Record, error) {
	if j.letters.Name == "" {
		input, err := j.inputSettings(ctx)
		if err != nil {
			return kgo.Record{}, err
		}
		_, spec := j.ownTopics(input)
		created, err := j.provide(ctx, spec)
		if err != nil {
			return kgo.Record{}, err
		}
		j.letters = created
		j.committer.letterBytes.Store(int32(min(created.MaxBytesToSend(), maxBatchBytes)))
	}
	l := deadletter.Letter{
		Stage: stageName, Partition: j.id.Partition, Topic: j.task.topic, Offset: r.Offset, Timestamp: r.Timestamp, Error: cause.Error(), FailedAt: time.Now().UTC(),
	}
	record := kgo.Record{
		Topic: j.letters.Name, Partition: j.id.Partition % j.letters.Partitions, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Headers: l.Attach(r.Headers()),
	}
	if sizeOf(record) > int(j.committer.letterBytes.Load()) {
		l.Omitted = true
		record.Key, record.Value, record.Headers = nil, nil, l.Attach(nil)
	}
	return record, nil
}

func sizeOf(r kgo.Record) int {
	return batchOverhead + len(r.Key) + len(r.Value) + len(fetch.AppendHeaders(nil, r.Headers))
}

// entry makes a record of the journal.
func (j *journal) entry(key string, value []byte) kgo.Record {
	return kgo.Record{Topic: j.topic.Name, Partition: j.id.Partition, Key: []byte(key), Value: value}
}

// commit writes the records, the task's places and further settings in one transaction, unless the task was lost.
func (j *journal) commit(ctx context.Context, inputs []changelog.Input, settings map[string]string, records []kgo.Record) error {
	next := changelog.Commit{Stage: stageName, Number: j.record.Last.Number + 1, Inputs: inputs, Settings: map[string]string{sinkformat.Setting: j.format}}
	for name, value := range settings {
		next.Settings[name] = value
	}
	t := txn.Transaction{Generation: j.member.Generation(map[coordinator.TaskID]coordinator.Tenure{j.id: j.tenure})}
	if next.Number == 1 {
		t.Records = append(t.Records, j.entry(changelog.OriginKey, changelog.Origin{Partitions: j.topic.Partitions}.Encode()))
	}
	last := j.entry(state.CommitKey, next.Encode())
	if limit := int(j.committer.journalBytes.Load()); sizeOf(last) > limit {
		return failure.Refuse("a receipt needs a record of %d bytes, and topic %s takes %d: raise its max.message.bytes", sizeOf(last), j.topic.Name, limit)
	}
	t.Records = append(append(t.Records, records...), last)
	for _, in := range inputs {
		t.Offsets = append(t.Offsets, txn.Offset{Topic: in.Topic, Partition: j.id.Partition, Offset: in.Offset, Metadata: next.OffsetMetadata()})
	}
	return j.committer.with(ctx, func(producer *txn.Producer) error {
		start := time.Now()
		outcome, err := producer.Commit(ctx, t)
		j.metrics.Outcome(outcome, time.Since(start))
		if err != nil {
			return fmt.Errorf("committing to %s: %w", j.record.Changelog, err)
		}
		j.record.Last = next
		return nil
	})
}

// placesOf says how far the lanes have been given to the destination.
func placesOf(lanes []*lane) (inputs []changelog.Input) {
	for _, l := range lanes {
		next := l.next.Load()
		inputs = append(inputs, changelog.Input{Topic: l.topic.Name, TopicID: l.topic.ID, Partitions: l.topic.Partitions, Offset: next, LeaderEpoch: l.cursor.EpochBefore(next)})
	}
	return inputs
}

// toldOfLetters logs how to see letters that have committed.
func (t *task) toldOfLetters() {
	t.trouble.Warn("records were set aside", "see", "lockstep dlq list "+t.config.Job)
}
