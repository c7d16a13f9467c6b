package task

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
)

const (
	// batchOverhead is the most that a batch and one record in it take beside the record's key, value and headers.
	batchOverhead = 100
	// recordOverhead is the most memory that a record takes beside its bytes, which is while it is being sent.
	recordOverhead = 240
	// packedOverhead is what it takes as finished work.
	packedOverhead = 64
	// originOverhead is the most that the header with a record's origin takes beside its value.
	originOverhead = len(deadletter.OriginHeader) + 4

	// AnyPartition leaves the choice of partition to the key.
	AnyPartition int32 = math.MinInt32
)

// Topic is what the brokers say of a topic that a task writes to.
type Topic struct {
	Name       string
	Partitions atomic.Int32
	MaxBytes   int
	Compacted  bool
	// How far a record's timestamp may be from the broker's clock.
	MaxBefore, MaxAfter int64
}

func (t *Topic) checkSize(size int) error {
	if size+batchOverhead > t.MaxBytes {
		return fmt.Errorf("%d bytes is more than the %d that topic %s takes (max.message.bytes, segment.bytes)", size, max(0, t.MaxBytes-batchOverhead), t.Name)
	}
	return nil
}

const (
	// timestampMargin allows for the time between a call and its commit.
	timestampMargin = 30_000
	// lastTimestamp is in 2262. kgo counts in nanoseconds, and would send a later one wrapped around.
	lastTimestamp = math.MaxInt64 / int64(time.Millisecond)
)

func (t *Topic) checkTimestamp(at int64, now time.Time) error {
	age := now.UnixMilli() - at
	tooNew := at > lastTimestamp || -age > t.MaxAfter
	tooOld := at < 0 || age > t.MaxBefore-min(timestampMargin, t.MaxBefore/2)
	if tooNew || tooOld {
		return fmt.Errorf("topic %s does not take the timestamp %s (message.timestamp.before.max.ms, message.timestamp.after.max.ms)", t.Name, formatTime(at))
	}
	return nil
}

func formatTime(at int64) string { return time.UnixMilli(at).UTC().Format(time.RFC3339Nano) }

// Output is a record that a call emits.
type Output struct {
	Key, Value []byte // nil is null
	Headers    []kgo.RecordHeader
	Timestamp  int64 // Never stands for the time of the commit
	Partition  int32
	Rule       partitioner.Rule // chooses the partition, if that is AnyPartition

	origin []byte // the value of a last header, [deadletter.OriginHeader]; it is left out if there is no room for it
}

// outputs is a list of records, packed.
type outputs struct {
	data  []byte
	items []outputItem
}

type outputItem struct {
	topic                           *Topic
	timestamp                       int64
	partition                       int32
	keySize, valueSize, headersSize int32 // negative is null
	originSize                      int32
}

func sizeOf(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}

// add appends a record, unless it is too large for the topic.
func (o *outputs) add(topic *Topic, r *Output) error {
	start := len(o.data)
	o.data = append(append(o.data, r.Key...), r.Value...)
	item := outputItem{topic: topic, timestamp: r.Timestamp, partition: r.Partition, keySize: sizeOf(r.Key), valueSize: sizeOf(r.Value)}
	if len(r.Headers) > 0 {
		before := len(o.data)
		o.data = fetch.AppendHeaders(o.data, r.Headers)
		item.headersSize = int32(len(o.data) - before)
	}
	if err := topic.checkSize(len(o.data) - start); err != nil {
		o.data = o.data[:start]
		return err
	}
	if len(r.origin) > 0 && len(o.data)-start+len(r.origin)+originOverhead+batchOverhead <= topic.MaxBytes {
		o.data, item.originSize = append(o.data, r.origin...), int32(len(r.origin))
	}
	o.items = append(o.items, item)
	return nil
}

// log appends a changelog record, whose size was checked when it was written.
func (o *outputs) log(topic *Topic, partition int32, key, value []byte) {
	o.data = append(append(o.data, key...), value...)
	o.items = append(o.items, outputItem{topic: topic, timestamp: Never, partition: partition, keySize: sizeOf(key), valueSize: sizeOf(value)})
}

func (o *outputs) cost() int { return len(o.data) + len(o.items)*recordOverhead }

func (o *outputs) reset() { o.data, o.items = o.data[:0], o.items[:0] }

// records appends the list to dst. The records alias it.
func (o *outputs) records(dst []kgo.Record, now time.Time) []kgo.Record {
	data := o.data
	cut := func(size int32) (b []byte) {
		switch {
		case size == 0:
			b = []byte{}
		case size > 0:
			b, data = data[:size:size], data[size:]
		}
		return b
	}
	var origins []kgo.RecordHeader // one allocation for all the records that have no other header
	for i := range o.items {
		item := &o.items[i]
		dst = append(dst, kgo.Record{})
		r := &dst[len(dst)-1]
		r.Topic, r.Partition, r.Timestamp = item.topic.Name, item.partition, now
		r.Key = cut(item.keySize)
		r.Value = cut(item.valueSize)
		if item.headersSize > 0 {
			r.Headers = fetch.ReadHeaders(cut(item.headersSize))
		}
		if item.originSize > 0 {
			if r.Headers == nil {
				if len(origins) == 0 {
					origins = make([]kgo.RecordHeader, len(o.items)-i)
				}
				r.Headers, origins = origins[:0:1], origins[1:]
			}
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: deadletter.OriginHeader, Value: cut(item.originSize)})
		}
		if item.timestamp != Never {
			r.Timestamp = time.UnixMilli(item.timestamp)
		}
	}
	return dst
}
