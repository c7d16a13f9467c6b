package randomjob

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type handler func(tx *processor.Tx, r record)

// emitter writes to one topic. An empty key is null.
type emitter func(tx *processor.Tx, key, value string)

// checkTime holds the engine to its word: once it has said that a time has passed, anything earlier is late.
func (b *builder) checkTime(tx *processor.Tx, key string, at time.Time) {
	if watermark := tx.Watermark(); at.Before(watermark) && !tx.Late() {
		b.broken(tx, key, fmt.Sprintf("a record at %d is below the watermark %d, and not late", millisOf(at), millisOf(watermark)))
	}
}

func seen(tx *processor.Tx, r record) string {
	return reference.Seen(text(r.Value), millisOf(r.Timestamp), tx.Late())
}

func (b *builder) emitter(name string) emitter {
	out := processor.NewTopic(outputName(b.name, name), codec.String, codec.String)
	b.job.Writes(out)
	return func(tx *processor.Tx, key, value string) {
		out.Send(tx, processor.Message[string, string]{Key: key, NullKey: key == "", Value: value})
	}
}

func (b *builder) end(in *texts, handle handler) {
	in.Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		b.checkTime(tx, r.Key, r.Timestamp)
		handle(tx, r)
		return nil
	})
}

// write ends a stream in the topic of its name.
func (b *builder) write(stream string, plain bool) {
	if plain {
		b.flows[stream].to(outputName(b.name, stream))
		return
	}
	emit := b.emitter(stream)
	b.end(b.texts(stream), func(tx *processor.Tx, r record) {
		emit(tx, r.Key, reference.At(text(r.Value), millisOf(r.Timestamp)))
	})
}

func (b *builder) handle(s reference.Step, in *texts) {
	handlers := map[reference.Kind]func(reference.Step, processor.Stage, emitter) handler{
		reference.Count: count, reference.Buckets: buckets, reference.Timeout: timeout, reference.Recall: recall, reference.Effect: effect,
	}
	b.end(in, handlers[s.Kind](s, in.Stage(), b.emitter(s.Name)))
}

func (b *builder) get(s reference.Step, in *texts) {
	table := b.tables[s.In[1]]
	b.give(s.Name, b.mapValues(in, func(tx *processor.Tx, r record) (string, bool) {
		var found string
		if !r.NullKey {
			found, _ = table.Get(tx, r.Key)
		}
		return reference.Pair(text(r.Value), text(found)), true
	}))
}

func (b *builder) number(s reference.Step, in *texts) {
	next := counter(s, in.Stage())
	b.give(s.Name, b.mapValues(in, func(tx *processor.Tx, r record) (string, bool) {
		return reference.Numbered(text(r.Value), next(tx, r.Key)), true
	}))
}

func counter(s reference.Step, stage processor.Stage) func(tx *processor.Tx, key string) int64 {
	counts := processor.NewTable(stage, s.Name, codec.String, codec.Int64).RoutedBy(recordKey)
	return func(tx *processor.Tx, key string) int64 {
		n, _ := counts.Get(tx, key)
		counts.Put(tx, key, n+1)
		return n + 1
	}
}

func count(s reference.Step, stage processor.Stage, emit emitter) handler {
	next := counter(s, stage)
	return func(tx *processor.Tx, r record) { emit(tx, r.Key, reference.Numbered("", next(tx, r.Key))) }
}

// collector returns a function that adds a record to a group, and sets the group's timer. That emits the group and
// empties it, so one that fires before its input shows as two groups where the reference has one.
func collector(s reference.Step, stage processor.Stage, emit emitter) func(tx *processor.Tx, r record, group string, until int64) {
	groups := processor.NewTable(stage, s.Name, codec.String, codec.JSON[[]string]()).RoutedBy(recordKey)
	timer := processor.NewTimer(stage, s.Name+"-timer", codec.String, processor.EventClock,
		func(_ context.Context, tx *processor.Tx, group string, at time.Time) error {
			values, _ := groups.Get(tx, group)
			groups.Delete(tx, group)
			key, _, _ := strings.Cut(group, "@")
			emit(tx, key, reference.At(reference.Collected(values), millisOf(at)))
			return nil
		}).RoutedBy(recordKey)
	return func(tx *processor.Tx, r record, group string, until int64) {
		values, _ := groups.Get(tx, group)
		groups.Put(tx, group, append(values, seen(tx, r)))
		timer.Set(tx, group, timeAt(until))
	}
}

func buckets(s reference.Step, stage processor.Stage, emit emitter) handler {
	collect := collector(s, stage, emit)
	return func(tx *processor.Tx, r record) {
		if tx.Late() {
			emit(tx, r.Key, seen(tx, r))
			return
		}
		end := reference.BucketEnd(millisOf(r.Timestamp), s.Size)
		collect(tx, r, reference.At(r.Key, end), end)
	}
}

func timeout(s reference.Step, stage processor.Stage, emit emitter) handler {
	collect := collector(s, stage, emit)
	return func(tx *processor.Tx, r record) { collect(tx, r, r.Key, millisOf(r.Timestamp)+s.Size) }
}

func recall(s reference.Step, stage processor.Stage, emit emitter) handler {
	entries := processor.NewTable(stage, s.Name, codec.String, codec.String).TTL(processor.EventClock, duration(s.Size)).RoutedBy(recordKey)
	return func(tx *processor.Tx, r record) {
		found, _ := entries.Get(tx, r.Key)
		emit(tx, r.Key, reference.Pair(seen(tx, r), found))
		if s.Keeps(r.Key, text(r.Value)) {
			entries.Put(tx, r.Key, seen(tx, r))
		}
	}
}

// recordKey routes the state of these handlers. What belongs to records without a key stays in their partition.
func recordKey(stored string) []byte {
	if key, _, _ := strings.Cut(stored, "@"); key != "" {
		return []byte(key)
	}
	return nil
}
