package processor

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/keycodec"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// source is what a stream that reads a topic or a re-key has beyond others.
type source[K, V any] struct {
	input     *graph.Input
	values    codec.Codec[V]
	eventTime func(Record[K, V]) (time.Time, error)
	standIn   *standIn[K, V]
	lookups   int      // how many of the steps that it feeds are lookups
	views     []filled // the views among those steps

	keyIDs, valueIDs schemaid.Mover
}

// filled is a view of any types.
type filled interface{ hasFollowers() bool }

// fillers counts the steps that do no more with a record than store it.
func (s *source[K, V]) fillers() int {
	count := s.lookups
	for _, view := range s.views {
		if !view.hasFollowers() {
			count++
		}
	}
	return count
}

// From reads a topic in a stage. All inputs of one stage must have the same number of partitions and be partitioned
// alike. A task merges them by event time.
func From[K, V any](in Stage, topic *Topic[K, V]) *Stream[K, V] {
	s := in.stage()
	input := s.job.Input(s.spec, topic.name, nil)
	s.job.NameRule(input, topic.rule)
	return read(place{in: s, step: s.job.Step(s.spec, "from", topic.name), origins: []*graph.Input{input}}, topic.keys, topic.values)
}

// FromPattern reads every topic whose whole name matches a regular expression. They may have any numbers of partitions,
// and [Record.Topic] says which one a record is from. The stage can have no state and no other input, so [Rekey] the
// records for any step that needs some.
//
// A topic that is created later is found within seconds, and read from its start. One that is deleted stops the job,
// until [Job.Retire] names it. A retired topic never matches, nor do Kafka's own or the job's own.
func FromPattern[K, V any](in Stage, pattern string, keys codec.Codec[K], values codec.Codec[V]) *Stream[K, V] {
	s := in.stage()
	input := s.job.PatternInput(s.spec, pattern)
	return read(place{in: s, step: s.job.Step(s.spec, "from", pattern), origins: []*graph.Input{input}}, keys, values)
}

// read returns the stream of the one input that a place's records come from.
func read[K, V any](at place, keys codec.Codec[K], values codec.Codec[V]) *Stream[K, V] {
	in, input := at.in, at.origins[0]
	s := &Stream[K, V]{place: at, keys: keys, source: &source[K, V]{input: input, values: values}}
	s.source.keyIDs, s.source.valueIDs = schemaid.OfKeys(keys), schemaid.OfValues(values)
	input.Keys.Speller, input.Keys.Codec = keycodec.SpellerOf(keys), keycodec.Name(keys)
	input.Records = &graph.Records{Keys: jsonform.Values(keys), Values: jsonform.Values(values), KeyIDs: s.source.keyIDs, ValueIDs: s.source.valueIDs}
	input.Code = task.NewReader(func(c *task.Call) task.Reader { return &reader[K, V]{stream: s, tx: &Tx{c}} })
	in.job.Last(func() {
		if len(s.next) == 0 {
			in.job.Refuse(fmt.Errorf("nothing is done with the records of %q", input.Name))
		}
		input.Shared = input.Lookup && len(s.next) > s.source.fillers()
	})
	return s
}

// EventTime takes each record's time from f instead of its Kafka timestamp. An error makes it a bad record.
// Where time matters, a tombstone is dead-lettered if its time would depend on the value that it lacks.
// Like the other settings of an input, it applies to a stream that [From] returned, and returns that stream.
func (s *Stream[K, V]) EventTime(f func(Record[K, V]) (time.Time, error)) *Stream[K, V] {
	return s.configure("EventTime", 0, func() { s.source.eventTime, s.source.standIn = f, newStandIn[K, V]() })
}

// Disorder lets a record be up to d older than the newest before it in its partition, without being late.
// Everything that goes by event time happens that much later. The default is none.
func (s *Stream[K, V]) Disorder(d time.Duration) *Stream[K, V] {
	return s.configure("Disorder", d, func() { s.source.input.Disorder = d })
}

// MaxFuture makes a record bad if its event time is more than d ahead of the wall clock, since it would make all
// that follow late. The default is an hour. It applies where something goes by event time.
func (s *Stream[K, V]) MaxFuture(d time.Duration) *Stream[K, V] {
	return s.configure("MaxFuture", d, func() { s.source.input.MaxFuture = d })
}

// IdleAfter keeps a quiet partition from holding event time back. Once it has been read to its end and nothing has
// come for d, its event time follows the wall clock, d and its disorder behind. Use it only where event times are
// close to the present. It is off by default, and under [Config.UntilEnd].
func (s *Stream[K, V]) IdleAfter(d time.Duration) *Stream[K, V] {
	return s.configure("IdleAfter", d, func() { s.source.input.IdleAfter = d })
}

func (s *Stream[K, V]) configure(setting string, d time.Duration, set func()) *Stream[K, V] {
	switch {
	case s.source == nil || s.source.input.Rekey:
		s.in.job.Refuse(fmt.Errorf("%s must directly follow From", setting))
	case d < 0:
		s.in.job.Refuse(fmt.Errorf("%s of %q is negative", setting, s.source.input.Name))
	default:
		set()
	}
	return s
}

// reader implements [task.Reader].
type reader[K, V any] struct {
	stream *Stream[K, V]
	tx     *Tx
	record Record[K, V]

	_ cpu.CacheLinePad // Another task's, which another core writes, may lie next to it.
}

func (rd *reader[K, V]) Load(m *task.Message) (at int64, err error) {
	r, source := &rd.record, rd.stream.source
	m.Headers, m.Key = source.keyIDs.Join(m.Headers, m.Key)
	m.Headers, m.Value = source.valueIDs.Join(m.Headers, m.Value)
	*r = Record[K, V]{
		NullKey: m.Key == nil, Tombstone: m.Value == nil, Headers: m.Headers,
		Timestamp: timeOf(m.Time), Topic: m.Topic, Partition: m.Partition, Offset: m.Offset,
	}
	// What a re-key wrote is the job's own, like a stored value.
	verdict := failure.BadRecord
	if source.input.Rekey && !m.Mended {
		verdict = failure.Fatal
	}
	if !r.NullKey {
		if r.Key, err = rd.stream.keys.Decode(m.Key); err != nil {
			return 0, codecFailure(verdict, err, "decoding its %s", "key")
		}
	}
	if !r.Tombstone {
		if r.Value, err = source.values.Decode(m.Value); err != nil {
			return 0, codecFailure(verdict, err, "decoding its %s", "value")
		}
	}
	if source.eventTime == nil {
		return m.Time, nil
	}
	when, err := source.eventTime(*r)
	if err != nil {
		return 0, fmt.Errorf("reading its event time: %w", err)
	}
	if r.Tombstone && (source.input.Stage.Timed || len(source.input.Fills) > 0) {
		err = source.standIn.check(*r, "its event time", func(other Record[K, V]) bool {
			otherTime, err := source.eventTime(other)
			return err == nil && otherTime.Equal(when)
		})
	}
	r.Timestamp = when
	return millisOf(when), err
}

func (rd *reader[K, V]) Deliver(ctx context.Context) error {
	return rd.stream.push(ctx, rd.tx, rd.record)
}
