package processortest

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Kafka's defaults for max.message.bytes and message.timestamp.after.max.ms.
const (
	maxMessageBytes = 1<<20 + 12
	maxAfterMillis  = 3_600_000
)

// topic is a Kafka topic in memory. Every topic that is named exists.
type topic struct {
	task.Topic
	driver  *Driver
	logs    [][]fetch.Record
	starts  []int64 // by partition, where a task begins that has never read it
	unread  []place // in the order of writing
	written []place // all records, in the order of writing
	output  bool    // the job has written to it
	globals map[*graph.Global]*global.Memory
}

type place struct {
	partition int32
	offset    int64
}

func (d *Driver) topic(name string) *topic {
	t := d.topics[name]
	if t == nil {
		t = d.provide(name, int32(d.options.Partitions))
	}
	return t
}

// provide makes a topic, or gives it the partitions that it lacks.
func (d *Driver) provide(name string, partitions int32) *topic {
	t := d.topics[name]
	if t == nil {
		t = &topic{driver: d, globals: map[*graph.Global]*global.Memory{}}
		t.Name, t.MaxBytes, t.MaxBefore, t.MaxAfter = name, maxMessageBytes, math.MaxInt64, maxAfterMillis
		d.topics[name] = t
	}
	for t.count() < partitions {
		t.logs, t.starts = append(t.logs, nil), append(t.starts, 0)
	}
	t.Partitions.Store(t.count())
	return t
}

func (t *topic) count() int32 { return int32(len(t.logs)) }

func (t *topic) append(r *kgo.Record) (offset int64) {
	t.driver.lastWrite = t.driver.moment().Add(time.Nanosecond)
	log := &t.logs[r.Partition]
	offset = int64(len(*log))
	*log = append(*log, fetch.Record{
		Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Offset: offset,
		Timestamp: r.Timestamp.UnixMilli(), RawHeaders: fetch.AppendHeaders(nil, r.Headers),
	})
	at := place{r.Partition, offset}
	t.unread, t.written = append(t.unread, at), append(t.written, at)
	return offset
}

// Send writes a record to a topic, stamped with the driver's clock, and runs the job until it is at rest.
func Send[K, V any](d *Driver, to *processor.Topic[K, V], key K, value V) {
	d.t.Helper()
	SendMessage(d, to, processor.Message[K, V]{Key: key, Value: value})
}

// SendMessage is [Send] for a record with headers, a timestamp, a partition, or a null key or value. A record with
// neither key nor partition goes to partition 0. To send bytes that do not decode, describe the topic again with
// other codecs.
func SendMessage[K, V any](d *Driver, to *processor.Topic[K, V], m processor.Message[K, V]) {
	d.t.Helper()
	keys, values := to.Codecs()
	r := kgo.Record{Key: encode(d, keys, m.Key, m.NullKey), Value: encode(d, values, m.Value, m.Tombstone), Headers: m.Headers, Timestamp: cmp.Or(m.Timestamp, d.now)}
	r.Headers, r.Key = schemaid.OfKeys(keys).Split(r.Headers, r.Key)
	r.Headers, r.Value = schemaid.OfValues(values).Split(r.Headers, r.Value)
	switch {
	case m.Partition != nil && (*m.Partition < 0 || *m.Partition >= d.topic(to.Name()).count()):
		d.t.Fatalf("processortest: topic %s has no partition %d", to.Name(), *m.Partition)
	case m.Partition != nil:
		r.Partition = *m.Partition
	case !m.NullKey:
		r.Partition = partitioner.Rule(to.Partitioner()).Partition(r.Key, d.topic(to.Name()).count())
	}
	d.topic(to.Name()).append(&r)
	if d.lacksMatch(to.Name()) {
		d.halt()
	}
	d.run()
}

func encode[T any](d *Driver, c codec.Codec[T], v T, null bool) []byte {
	if null {
		return nil
	}
	raw, err := c.Append(nil, v)
	d.must(err)
	return append([]byte{}, raw...)
}

// Read returns the records committed to a topic since it was last read, in the order of their commits.
func Read[K, V any](d *Driver, from *processor.Topic[K, V]) (records []processor.Record[K, V]) {
	d.t.Helper()
	keys, values := from.Codecs()
	t := d.topic(from.Name())
	for _, at := range t.unread {
		raw := &t.logs[at.partition][at.offset]
		headers, key := schemaid.OfKeys(keys).Join(raw.Headers(), raw.Key)
		headers, value := schemaid.OfValues(values).Join(headers, raw.Value)
		records = append(records, processor.Record[K, V]{
			Key: decode(d, keys, key), Value: decode(d, values, value), NullKey: raw.Key == nil, Tombstone: raw.Value == nil,
			Headers: headers, Timestamp: time.UnixMilli(raw.Timestamp).UTC(), Topic: t.Name, Partition: at.partition, Offset: at.offset,
		})
	}
	t.unread = nil
	return records
}

// Values is [Read] for the values alone.
func Values[K, V any](d *Driver, from *processor.Topic[K, V]) (values []V) {
	d.t.Helper()
	for _, r := range Read(d, from) {
		values = append(values, r.Value)
	}
	return values
}

func decode[T any](d *Driver, c codec.Codec[T], raw []byte) (v T) {
	if raw != nil {
		var err error
		v, err = c.Decode(raw)
		d.must(err)
	}
	return v
}

// DeadLetter is a record that the job set aside.
type DeadLetter struct {
	Key, Value []byte
	Source     string // the record's topic, or the name of the timer or window that failed
	Error      string
	// Origin is where a re-keyed record was first read, as in "payments[2]@41". It is empty for any other, and for a
	// result of time, such as a window's.
	Origin string
}

func newDeadLetter(key, value []byte, letter deadletter.Letter) DeadLetter {
	return DeadLetter{Key: key, Value: value, Source: cmp.Or(letter.Topic, letter.Timer), Error: letter.Error, Origin: letter.Origin.String()}
}

// DeadLetters returns those committed since the last call.
func (d *Driver) DeadLetters() (letters []DeadLetter) {
	d.t.Helper()
	for _, r := range Read(d, processor.NewTopic(names.DeadLetters(d.job), codec.Bytes, codec.Bytes)) {
		letter, _, err := deadletter.Detach(r.Headers)
		d.must(err)
		letters = append(letters, newDeadLetter(r.Key, r.Value, letter))
	}
	return letters
}
