package translate

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

const (
	// RecordOverhead is the memory that a record takes beside its key and value, here and in the producer.
	RecordOverhead = 256
	// batchOverhead is the most that a Kafka batch and one record in it take beside the record's key and value.
	batchOverhead = 128
	// The bytes of records are kept in chunks that grow with the batch, between these sizes.
	leastChunk, mostChunk = 2 << 10, 256 << 10
)

// Batch is what one Kafka transaction commits.
type Batch struct {
	Records  []kgo.Record
	Entries  []position.Entry // of the tables that have changed
	Position position.Position
	Bytes    int // of memory

	chunk []byte
}

func (b *Batch) keep(text []byte) []byte {
	if b.chunk == nil || cap(b.chunk)-len(b.chunk) < len(text) {
		b.chunk = make([]byte, 0, max(len(text), min(max(b.Bytes, leastChunk), mostChunk)))
	}
	start := len(b.chunk)
	b.chunk = append(b.chunk, text...)
	return b.chunk[start:len(b.chunk):len(b.chunk)]
}

// Bytes is the memory that the records since the last cut take.
func (t *Translator) Bytes() int { return t.batch.Bytes }

// Urgent reports whether there is more to commit than a position that has moved.
func (t *Translator) Urgent() bool {
	return len(t.batch.Records) > 0 || len(t.changed) > 0 || len(t.batch.Entries) > 0
}

// Moved reports whether there is anything to commit.
func (t *Translator) Moved() bool { return t.Urgent() || t.Position != t.cut }

// Cut returns all that has happened since the last cut.
func (t *Translator) Cut() Batch {
	b := t.batch
	for _, table := range t.changed {
		b.Entries, table.changed = append(b.Entries, table.Entry()), false
	}
	t.Position.Number++
	b.Position, t.cut = t.Position, t.Position
	t.batch, t.changed = Batch{}, t.changed[:0]
	if t.open {
		t.transactionStart = 0
	}
	t.expected = len(b.Records)
	return b
}

// emit adds the record of one change. Rows without a key all go to one partition, so that they stay in order.
func (t *Translator) emit(table *Table, c record.Change) error {
	r := kgo.Record{Topic: table.Topic, Timestamp: t.time}
	if keyRow := c.Row; len(table.layout.Key()) > 0 {
		if c.Op == record.Delete {
			keyRow = c.OldKey
		}
		t.text = table.layout.AppendKey(t.text[:0], keyRow)
		r.Key = t.batch.keep(t.text)
		r.Partition = partitioner.Murmur2.Partition(r.Key, table.Partitions)
	}
	t.text = table.layout.AppendValue(t.text[:0], c, t.origin)
	if size := batchOverhead + len(r.Key) + len(t.text); size > table.MaxBytes {
		return failure.Refuse("a row of %s needs a record of %d bytes, and topic %s takes %d: raise its max.message.bytes", table.Name, size, table.Topic, table.MaxBytes)
	}
	r.Value = t.batch.keep(t.text)
	t.add(r)
	return nil
}

// emitTruncate tells every partition that all rows before this record are gone.
func (t *Translator) emitTruncate(table *Table, from record.Origin, at time.Time) {
	value := new(record.Layout).AppendValue(nil, record.Change{Op: record.Truncate}, from)
	for partition := range table.Partitions {
		t.add(kgo.Record{Topic: table.Topic, Partition: partition, Value: value, Timestamp: at})
	}
}

func (t *Translator) add(r kgo.Record) {
	if t.batch.Records == nil {
		t.batch.Records = make([]kgo.Record, 0, t.expected+t.expected/8+4) // with room for the position
	}
	t.batch.Records = append(t.batch.Records, r)
	t.batch.Bytes += RecordOverhead + len(r.Key) + len(r.Value)
}
