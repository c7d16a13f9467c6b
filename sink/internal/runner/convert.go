package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// A Converter makes of a record what its destination takes. Its errors mean what a handler's do.
type Converter[T any] func(partition int32, r *fetch.Record) (T, error)

// Decoding joins a topic's codecs and a function of its records.
func Decoding[K, V, T any](topic *processor.Topic[K, V], convert func(processor.Record[K, V]) (T, error)) Converter[T] {
	keys, values := topic.Codecs()
	keyIDs, valueIDs := schemaid.OfKeys(keys), schemaid.OfValues(values)
	return func(partition int32, raw *fetch.Record) (made T, err error) {
		r := processor.Record[K, V]{
			NullKey: raw.Key == nil, Tombstone: raw.Value == nil, Headers: raw.Headers(),
			Topic: topic.Name(), Partition: partition, Offset: raw.Offset,
		}
		if raw.Timestamp >= 0 {
			r.Timestamp = time.UnixMilli(raw.Timestamp).UTC()
		}
		var key, value []byte
		r.Headers, key = keyIDs.Join(r.Headers, raw.Key)
		r.Headers, value = valueIDs.Join(r.Headers, raw.Value)
		if !r.NullKey {
			if r.Key, err = keys.Decode(key); err != nil {
				return made, fmt.Errorf("decoding its key: %w", err)
			}
		}
		if !r.Tombstone {
			if r.Value, err = values.Decode(value); err != nil {
				return made, fmt.Errorf("decoding its value: %w", err)
			}
		}
		return convert(r)
	}
}

// call runs the user's code on a record. It returns what is wrong with the record, or else why the task cannot go on.
func call[T any](t *task, convert Converter[T], r *fetch.Record) (made T, bad, halt error) {
	t.calls.Add(1)
	defer func() {
		t.calls.Add(1)
		if cause := recover(); cause != nil {
			bad = fmt.Errorf("panic: %v", cause)
		}
	}()
	made, err := convert(t.id.Partition, r)
	switch {
	case err == nil:
		return made, nil, nil
	case codec.IsMisconfigured(err) || failure.KindOf(err) == failure.Fatal:
		return made, nil, failure.Refuse("%s: %w", t.place(r.Offset), err)
	case codec.IsUnavailable(err) || failure.KindOf(err) == failure.Retryable:
		// Only its text is kept, so that its cause is not taken for a broker's refusal.
		return made, nil, errors.New(t.place(r.Offset) + ": " + describe(err))
	}
	return made, err, nil
}

func (t *task) place(offset int64) string {
	return fmt.Sprintf("record at offset %d of %s[%d]", offset, t.topic, t.id.Partition)
}

// stopsFor returns the refusal for a bad record, or nil if it is to be set aside.
func (t *task) stopsFor(offset int64, bad error) error {
	if t.config.DeadLetterErrors || failure.KindOf(bad) == failure.Rejected {
		return nil
	}
	return failure.Refuse("%s: %s; mend the sink, or run it with --on-error dlq to set the record aside", t.place(offset), describe(bad))
}

// A BadRecordError is a destination's refusal of one record, which it names by its offset.
type BadRecordError struct {
	Offset int64
	Err    error
}

func (e *BadRecordError) Error() string {
	return fmt.Sprintf("record at offset %d: %v", e.Offset, e.Err)
}
func (e *BadRecordError) Unwrap() error { return e.Err }

// badRecords finds every BadRecordError that an error wraps or joins.
func badRecords(err error, found map[int64]error) map[int64]error {
	switch e := err.(type) { //nolint:errorlint // This is the walk that errors.As makes, without ending at the first.
	case *BadRecordError:
		found[e.Offset] = e.Err
	case interface{ Unwrap() error }:
		badRecords(e.Unwrap(), found)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			badRecords(inner, found)
		}
	}
	return found
}
