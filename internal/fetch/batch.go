package fetch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Places in the header of a record batch, and the bits of its attributes.
const (
	lengthEnd  = 12
	epochAt    = 12
	magicAt    = 16
	checksumTo = 21
	lastDelta  = 23
	headerSize = 61

	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// ErrUnreadable means that the log holds a batch that cannot be decoded.
var ErrUnreadable = errors.New("unreadable record batch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Record is one committed record. Its bytes are valid until the next call of [Cursor.Next].
type Record struct {
	Key, Value []byte // nil is null
	Offset     int64
	Timestamp  int64 // in milliseconds; -1 if the record has none
	RawHeaders []byte
}

// Headers returns a copy of the record's headers.
func (r *Record) Headers() []kgo.RecordHeader {
	if len(r.RawHeaders) <= 1 {
		return nil
	}
	return ReadHeaders(bytes.Clone(r.RawHeaders))
}

// AppendHeaders appends headers in Kafka's own encoding, that of [Record.RawHeaders].
func AppendHeaders(dst []byte, headers []kgo.RecordHeader) []byte {
	dst = kbin.AppendVarint(dst, int32(len(headers)))
	for _, h := range headers {
		dst = kbin.AppendVarintBytes(kbin.AppendVarintString(dst, h.Key), h.Value)
	}
	return dst
}

// ReadHeaders undoes [AppendHeaders]. The values alias raw.
func ReadHeaders(raw []byte) []kgo.RecordHeader {
	var headers []kgo.RecordHeader
	in := kbin.Reader{Src: raw}
	for n := in.Varint(); n > 0 && in.Ok(); n-- {
		headers = append(headers, kgo.RecordHeader{Key: in.VarintString(), Value: in.VarintBytes()})
	}
	return headers
}

// chunk is the whole batches that one reply held for one partition.
type chunk struct {
	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// wholeBatches cuts off the partial batch with which a reply may end, and returns the offset after the rest.
// That offset comes from the batch header, which compaction keeps when it removes a batch's last records.
func wholeBatches(raw []byte, offset int64, seen *epochs) ([]byte, int64, error) {
	n := 0
	for len(raw)-n > magicAt {
		batch := raw[n:]
		size := lengthEnd + int(binary.BigEndian.Uint32(batch[8:]))
		if size > len(batch) {
			break
		}
		if magic := batch[magicAt]; magic != 2 || size < headerSize {
			return raw[:n], offset, fmt.Errorf("%w at offset %d: message format %d, where only 2 (Kafka 0.11 and later) is supported", ErrUnreadable, offset, magic)
		}
		first := int64(binary.BigEndian.Uint64(batch))
		last := first + int64(int32(binary.BigEndian.Uint32(batch[lastDelta:])))
		seen.noteBatch(int32(binary.BigEndian.Uint32(batch[epochAt:])), offset, first)
		offset = max(offset, last+1)
		n += size
	}
	return raw[:n], offset, nil
}

// decoder walks the committed records of a partition's chunks.
type decoder struct {
	position int64 // the offset after everything returned or passed
	chunk    chunk
	aborting map[int64]bool // producers whose current transaction is known to abort

	batch   kmsg.RecordBatch
	records []byte // what is left of the batch, or of its present stretch
	left    int32
	record  Record
	packed  unpacker // holds the records, if they were compressed
}

func (d *decoder) load(c chunk) {
	slices.SortFunc(c.aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	d.chunk = c
	clear(d.aborting)
}

// next returns nil once the chunk is used up.
func (d *decoder) next() (*Record, error) {
	for {
		for d.left > 0 {
			if err := d.readRecord(); err != nil {
				return nil, err
			}
			if d.record.Offset >= d.position {
				d.position = d.record.Offset + 1
				return &d.record, nil
			}
		}
		if d.batch.Length > 0 {
			d.position = max(d.position, d.batch.FirstOffset+int64(d.batch.LastOffsetDelta)+1)
			d.packed.end()
			d.batch, d.records, d.record = kmsg.RecordBatch{}, nil, Record{}
		}
		if len(d.chunk.batches) == 0 {
			d.chunk = chunk{}
			return nil, nil
		}
		if err := d.readBatch(); err != nil {
			d.batch = kmsg.RecordBatch{}
			return nil, fmt.Errorf("%w at offset %d: %w", ErrUnreadable, d.position, err)
		}
	}
}

// ahead walks on through these further chunks, and leaves the decoder as it is.
func (d *decoder) ahead(chunks []chunk, yield func(*Record) bool) {
	twin := decoder{position: d.position, chunk: d.chunk, aborting: maps.Clone(d.aborting), batch: d.batch, records: d.records, left: d.left}
	defer twin.packed.end()
	for {
		switch r, err := twin.next(); {
		case r == nil && err == nil && len(chunks) > 0:
			twin.load(chunks[0])
			chunks = chunks[1:]
		case r == nil || !yield(r):
			return
		}
	}
}

func (d *decoder) readBatch() error {
	raw := d.chunk.batches[:lengthEnd+int(binary.BigEndian.Uint32(d.chunk.batches[8:]))]
	b := &d.batch
	if err := b.ReadFrom(raw); err != nil {
		return err
	}
	if crc32.Checksum(raw[checksumTo:], castagnoli) != uint32(b.CRC) {
		return errors.New("wrong checksum")
	}
	if d.visible(b) {
		d.records = b.Records
		if codec := kgo.CompressionCodecType(b.Attributes & codecBits); codec != kgo.CodecNone {
			var err error
			d.records, err = d.packed.start(b.Records, codec)
			if err != nil {
				d.packed.end()
				return err
			}
		}
		d.left = b.NumRecords
	}
	d.chunk.batches = d.chunk.batches[len(raw):]
	return nil
}

// visible reports whether a batch holds committed data, and keeps track of aborted transactions.
func (d *decoder) visible(b *kmsg.RecordBatch) bool {
	for len(d.chunk.aborted) > 0 && d.chunk.aborted[0].FirstOffset <= b.FirstOffset+int64(b.LastOffsetDelta) {
		if d.aborting == nil {
			d.aborting = map[int64]bool{}
		}
		d.aborting[d.chunk.aborted[0].ProducerID] = true
		d.chunk.aborted = d.chunk.aborted[1:]
	}
	if b.Attributes&controlBit == 0 {
		return b.NumRecords > 0 && (b.Attributes&transactionalBit == 0 || !d.aborting[b.ProducerID])
	}
	if d.aborting[b.ProducerID] {
		var marker kmsg.Record
		if marker.ReadFrom(b.Records) == nil && len(marker.Key) >= 4 && marker.Key[2]|marker.Key[3] == 0 {
			delete(d.aborting, b.ProducerID)
		}
	}
	return false
}

func (d *decoder) readRecord() (err error) {
	if d.packed.stream != nil {
		d.records, err = d.packed.withWholeRecord(d.records)
		if err != nil {
			d.packed.end()
			d.records = nil // So that the next call fails too.
			return fmt.Errorf("%w at offset %d: %w", ErrUnreadable, d.position, err)
		}
	}
	outer := kbin.Reader{Src: d.records}
	in := kbin.Reader{Src: outer.Span(int(outer.Varint()))}
	r := &d.record
	in.Int8()
	r.Timestamp = d.batch.FirstTimestamp + in.Varlong()
	r.Offset = d.batch.FirstOffset + int64(in.Varint())
	r.Key = in.VarintBytes()
	r.Value = in.VarintBytes()
	r.RawHeaders = in.Src
	if !outer.Ok() || !in.Ok() {
		return fmt.Errorf("%w at offset %d: a record is cut short", ErrUnreadable, d.position)
	}
	if d.batch.Attributes&appendTimeBit != 0 {
		r.Timestamp = d.batch.MaxTimestamp
	}
	d.records = outer.Src
	d.left--
	return nil
}
