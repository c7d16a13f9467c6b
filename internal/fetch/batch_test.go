package fetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

var codecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// testLog builds a partition's bytes as a broker would.
type testLog struct {
	raw     []byte
	next    int64
	open    map[int64]int64 // from producer to the first offset of its transaction
	aborted []abortedTransaction
	markers []int64 // the offset at which each aborted transaction ends
}

// abortedFrom is what a broker lists for a fetch: no transaction that ended before its offset.
func (l *testLog) abortedFrom(offset int64) []abortedTransaction {
	ended, _ := slices.BinarySearch(l.markers, offset)
	return l.aborted[ended:]
}

// batchSpec is a batch of span offsets, of which compaction may have left only some records.
type batchSpec struct {
	producer   int64 // zero is no transaction
	attributes int16
	codec      int
	span       int32
	records    []kmsg.Record
}

func texts(values ...string) (spec batchSpec) {
	for i, v := range values {
		spec.records = append(spec.records, kmsg.Record{OffsetDelta: int32(i), Value: []byte(v)})
	}
	spec.span = int32(len(values))
	return spec
}

func (spec batchSpec) by(producer int64) batchSpec {
	spec.producer = producer
	return spec
}

var compressors = func() (all []kgo.Compressor) {
	for _, codec := range codecs {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			panic(err)
		}
		all = append(all, compressor)
	}
	return all
}()

func (l *testLog) add(spec batchSpec) *testLog {
	b := kmsg.RecordBatch{
		FirstOffset: l.next, Magic: 2, Attributes: spec.attributes, LastOffsetDelta: spec.span - 1,
		FirstTimestamp: 1000, MaxTimestamp: 2000, ProducerID: -1, NumRecords: int32(len(spec.records)),
	}
	for _, r := range spec.records {
		body := r.AppendTo(nil)[1:] // Without its length, which is zero so far.
		b.Records = append(kbin.AppendVarint(b.Records, int32(len(body))), body...)
	}
	if spec.codec > 0 {
		var codec kgo.CompressionCodecType
		b.Records, codec = compressors[spec.codec].Compress(new(bytes.Buffer), b.Records)
		b.Attributes |= int16(codec)
	}
	if spec.producer != 0 {
		b.ProducerID, b.Attributes = spec.producer, b.Attributes|transactionalBit
		if _, open := l.open[spec.producer]; !open {
			if l.open == nil {
				l.open = map[int64]int64{}
			}
			l.open[spec.producer] = l.next
		}
	}
	l.raw, l.next = append(l.raw, seal(b.AppendTo(nil))...), l.next+int64(spec.span)
	return l
}

// seal gives a batch its length and checksum.
func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[magicAt+1:], crc32.Checksum(batch[checksumTo:], castagnoli))
	return batch
}

func (l *testLog) end(producer int64, commit bool) *testLog {
	key := []byte{0, 0, 0, 0}
	if commit {
		key[3] = 1
	}
	l.add(batchSpec{producer: producer, attributes: controlBit, span: 1, records: []kmsg.Record{{Key: key, Value: make([]byte, 6)}}})
	if !commit {
		l.aborted = append(l.aborted, abortedTransaction{ProducerID: producer, FirstOffset: l.open[producer]})
		l.markers = append(l.markers, l.next-1)
	}
	delete(l.open, producer)
	return l
}

// seen is a record in a form that both decoders can give.
type seen struct {
	Key, Value        []byte
	NullKey, Null     bool
	Offset, Timestamp int64
	Headers           []kgo.RecordHeader
}

func decode(raw []byte, aborted []abortedTransaction, from int64) (records []seen, position int64, err error) {
	batches, fetched, cutErr := wholeBatches(raw, from, new(epochs))
	d := decoder{position: from}
	d.load(chunk{batches, slices.Clone(aborted)})
	for {
		var foreseen []int64
		d.ahead(nil, func(r *Record) bool {
			foreseen = append(foreseen, r.Offset)
			return len(foreseen) < 3
		})
		r, err := d.next()
		if len(foreseen) > 0 && (r == nil || r.Offset != foreseen[0]) || len(foreseen) == 0 && r != nil && len(raw) < stretchBytes/1000 {
			return nil, 0, fmt.Errorf("the offsets %v were foreseen, and then came %v", foreseen, r)
		}
		if r == nil {
			if err == nil && d.position < fetched {
				err = fmt.Errorf("the position is %d, and the next fetch starts at %d", d.position, fetched)
			}
			return records, d.position, errors.Join(err, cutErr)
		}
		records = append(records, seen{bytes.Clone(r.Key), bytes.Clone(r.Value), r.Key == nil, r.Value == nil, r.Offset, r.Timestamp, r.Headers()})
	}
}

func TestDecoderReturnsCommittedRecordsAndPassesTheRest(t *testing.T) {
	compacted := texts("a")
	compacted.span = 5
	for name, c := range map[string]struct {
		log      *testLog
		from     int64
		want     []string
		position int64
	}{
		"from within a batch":      {new(testLog).add(texts("a", "b", "c")), 1, []string{"b", "c"}, 3},
		"a commit marker":          {new(testLog).add(texts("a").by(1)).end(1, true), 0, []string{"a"}, 2},
		"an aborted transaction":   {new(testLog).add(texts("x", "y").by(1)).end(1, false), 0, nil, 3},
		"a commit after an abort":  {new(testLog).add(texts("x").by(1)).end(1, false).add(texts("a").by(1)).end(1, true), 0, []string{"a"}, 4},
		"an abort after a commit":  {new(testLog).add(texts("a").by(1)).end(1, true).add(texts("x").by(1)).end(1, false), 0, []string{"a"}, 4},
		"interleaved transactions": {new(testLog).add(texts("x").by(1)).add(texts("a").by(2)).add(texts("b")).add(texts("y").by(1)).end(2, true).end(1, false), 0, []string{"a", "b"}, 6},
		"a compacted batch":        {new(testLog).add(compacted), 0, []string{"a"}, 5},
		"an emptied batch":         {new(testLog).add(batchSpec{span: 4}), 0, nil, 4},
		"an emptied marker":        {new(testLog).add(batchSpec{producer: 1, attributes: controlBit, span: 1}), 0, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			records, position, err := decode(c.log.raw, c.log.aborted, c.from)
			var got []string
			for _, r := range records {
				got = append(got, string(r.Value))
			}
			if err != nil || !slices.Equal(got, c.want) || position != c.position {
				t.Errorf("got %q up to %d, %v; want %q up to %d", got, position, err, c.want, c.position)
			}
		})
	}
}

func TestPartialBatchIsLeftForTheNextFetch(t *testing.T) {
	log := new(testLog).add(texts("a"))
	first := len(log.raw)
	log.add(texts("b"))
	for size := first; size < len(log.raw); size++ {
		if records, position, err := decode(log.raw[:size], nil, 0); len(records) != 1 || position != 1 || err != nil {
			t.Fatalf("cut at %d: %d records up to %d, %v", size, len(records), position, err)
		}
	}
}

func TestUnreadableBatchIsAnErrorAfterTheRecordsBeforeIt(t *testing.T) {
	bomb := texts(string(make([]byte, MaxRecordBytes+1)))
	bomb.codec = 2
	for name, spoil := range map[string]func(batch []byte) []byte{
		"a wrong checksum": func(b []byte) []byte { b[len(b)-1] ^= 1; return b },
		"an old format":    func(b []byte) []byte { b[magicAt] = 1; return b },
		"a short record":   func(b []byte) []byte { return seal(b[:len(b)-2]) },
		"an unknown codec": func(b []byte) []byte { b[checksumTo+1] |= codecBits; return seal(b) },
		"it inflates":      func([]byte) []byte { return (&testLog{next: 1}).add(bomb).raw },
	} {
		t.Run(name, func(t *testing.T) {
			raw := slices.Concat(new(testLog).add(texts("a")).raw, spoil((&testLog{next: 1}).add(texts("b")).raw))
			if records, position, err := decode(raw, nil, 0); len(records) != 1 || position != 1 || !errors.Is(err, ErrUnreadable) {
				t.Errorf("got %d records up to %d, %v", len(records), position, err)
			}
		})
	}
}

// scriptedLog reads each two bytes as a batch or a marker: any producer, codec, compaction, nulls and headers.
func scriptedLog(script []byte) *testLog {
	log := new(testLog)
	for ; len(script) >= 2; script = script[2:] {
		what, shape := script[0], script[1]
		producer := int64(what & 3)
		if _, open := log.open[producer]; open && what&4 != 0 {
			log.end(producer, what&8 != 0)
			continue
		}
		spec := batchSpec{producer: producer, attributes: int16(what & appendTimeBit), codec: int(what>>4) % len(codecs), span: 4}
		variants := [][]byte{nil, {}, script, []byte("text")}
		for i := range spec.span {
			if shape>>i&1 == 0 {
				continue
			}
			v := int(shape>>4) + int(i)
			r := kmsg.Record{OffsetDelta: i, TimestampDelta64: int64(v) - 3, Key: variants[v%4], Value: variants[v/4%4]}
			for h := range v % 3 {
				r.Headers = append(r.Headers, kmsg.Header{Key: string(variants[h+1]), Value: variants[(v+h)%4]})
			}
			spec.records = append(spec.records, r)
		}
		log.add(spec)
	}
	return log
}

func FuzzDecoderAgreesWithKgo(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 200 {
		script := make([]byte, 2+i%60)
		_, _ = random.Read(script)
		f.Add(script, uint8(i%7), uint8(i%3*20))
	}
	f.Add([]byte("000000000000700070007100"), uint8(36), uint8(20)) // An abort just before the offset, and the same producer after it.
	f.Fuzz(func(t *testing.T, script []byte, from, cut uint8) {
		log := scriptedLog(script[:min(len(script), 200)])
		raw := log.raw[:max(0, len(log.raw)-int(cut))]
		aborted := log.abortedFrom(int64(from))
		got, position, err := decode(raw, aborted, int64(from))
		if err != nil {
			t.Fatal(err)
		}
		opts := kgo.ProcessFetchPartitionOpts{Offset: int64(from), IsolationLevel: kgo.ReadCommitted()}
		theirs, next := kgo.ProcessFetchPartition(opts, &kmsg.FetchResponseTopicPartition{RecordBatches: raw, AbortedTransactions: aborted}, kgo.DefaultDecompressor(), nil)
		var want []seen
		for _, r := range theirs.Records {
			want = append(want, seen{r.Key, r.Value, r.Key == nil, r.Value == nil, r.Offset, r.Timestamp.UnixMilli(), r.Headers})
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || position != next || theirs.Err != nil {
			t.Errorf("at %d, and kgo at %d with %v; records (-kgo +ours):\n%s", position, next, theirs.Err, diff)
		}
	})
}

func FuzzDecoderSurvivesAnyBatch(f *testing.F) {
	for codec := range codecs {
		spec := texts("a", "b")
		spec.codec = codec
		f.Add(new(testLog).add(spec).raw)
	}
	f.Add(asJavaWrites(new(testLog).add(texts("a", "b")).raw))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if len(raw) >= headerSize {
			raw = seal(bytes.Clone(raw)) // Or the checksum would turn nearly everything away.
		}
		records, _, err := decode(raw, []abortedTransaction{{ProducerID: 1}}, 0)
		if err != nil && !errors.Is(err, ErrUnreadable) {
			t.Error(err)
		}
		for i := 1; i < len(records); i++ {
			if records[i].Offset <= records[i-1].Offset {
				t.Errorf("offset %d follows %d", records[i].Offset, records[i-1].Offset)
			}
		}
	})
}
