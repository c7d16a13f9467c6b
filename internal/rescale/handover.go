package rescale

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// What is unread in one of the user's topics was hashed under the old count, or the new, or both. All of it goes
// through the input's handover topic, in order of timestamp. Timestamps may go back, so a record is sorted by the
// latest that its key has had in its partition. That keeps the order in which Kafka has a key's records.
//
// Where time matters, that settles only each key's own order. The records are then sorted again, by their marks, so
// that event time can move while they are handled. A record gets at least the mark of its key's previous one, as it
// would have had if they shared a partition.

// keySlots is how many keys' latest timestamps are told apart. Keys that share a slot only hold each other back.
const keySlots = 1 << 16

// rank orders a key's records that have the same timestamp.
type rank byte

const (
	handedOverBefore rank = iota
	byOldCount
	byNewCount
)

// sortedTable is keyed by the new task, then a group, and then timestamp, rank, partition and offset. Where time matters
// the group is first the record's key, and in the second sort its mark. Otherwise it is empty.
const sortedTable = "sorted"

// The lengths of what comes before the group, and after it.
const taskSize, orderSize = 4, task.TimeSize + 1 + 4 + 8

// handedOver is how far one partition has been handed over.
type handedOver struct {
	all    int64 // every record before this offset
	strays int64 // and before this one, those of other tasks
	// The partition's mark at each.
	mark, strayMark int64
}

// sorter collects the unread records of one input.
type sorter struct {
	*stage
	input      *graph.Input
	spool      *scratch.Spool
	marker     *task.Marker
	latest     []int64 // by slot, in the partition at hand
	ownerMarks []int64 // by old task, the time that it had reached in the input
	key, value []byte
}

func (s *stage) handOver(ctx context.Context, in *graph.Input) error {
	// Producers go on. If a key's record in its new partition lies before the first ends, then those in its old one
	// lie before the second.
	cluster := s.move.config.Cluster
	first, err := cluster.Offsets(ctx, s.topicOf(in), topics.StableEnd)
	if err != nil {
		return err
	}
	second, err := cluster.Offsets(ctx, s.topicOf(in), topics.HighWatermark)
	if err != nil {
		return err
	}
	x := &sorter{stage: s, input: in, spool: s.move.config.Space.Table(sortedTable), marker: task.NewMarker(in), latest: make([]int64, keySlots)}
	for _, t := range s.old {
		x.ownerMarks = append(x.ownerMarks, s.timeIn(t, in))
	}
	done := make([]handedOver, s.count)
	for p := range max(s.count, s.was()) {
		clear(x.latest)
		if p < s.was() {
			err = x.addHandedOver(s.old[p])
		}
		if err == nil && p < s.count {
			done[p], err = x.addUnread(ctx, p, first[p], second[p])
		}
		if err != nil {
			return err
		}
	}
	s.handedOver[in] = done
	s.warnOfSkew(in)
	if in.KeepsTime() {
		if err := x.sortByMark(); err != nil {
			return err
		}
	}
	return x.sendAll()
}

// addHandedOver takes what an earlier rescale has left waiting.
func (x *sorter) addHandedOver(t *oldTask) error {
	return t.EachWaiting(x.from.Handover(x.input), func(r *fetch.Record) error {
		h, err := task.ParseHandedOver(r.Value)
		if err != nil {
			return err
		}
		h.Mark = max(h.Mark, x.ownerMarks[t.partition])
		return x.add(r, h, handedOverBefore, t.partition)
	})
}

func (x *sorter) addUnread(ctx context.Context, partition int32, first, second int64) (handedOver, error) {
	at := x.place(x.input, partition)
	searched := at.Offset
	if at.Search != nil {
		searched = max(searched, at.Search.Offset)
	}
	mark := markOf(&at)
	done := handedOver{all: max(first, searched), strays: max(second, first, searched), mark: mark}
	err := x.scan(ctx, x.input, partition, fetch.Span{Start: at.Offset, End: done.strays}, func(r *fetch.Record) (err error) {
		if mark, err = x.marker.Next(mark, r, partition, x.move.config.Now); err != nil {
			return err
		}
		oldOwner, order := partition, byOldCount
		if r.Key != nil {
			oldOwner = x.rule.Partition(r.Key, x.was())
		}
		if x.ownerOf(r.Key, partition) == partition {
			order = byNewCount
		}
		if r.Offset < done.all {
			done.mark = mark
		}
		alreadyHandedOver := r.Offset < searched && oldOwner != partition
		if alreadyHandedOver || r.Offset >= done.all && order == byNewCount {
			return nil
		}
		h := task.HandedOver{Partition: partition, Offset: r.Offset, Timestamp: r.Timestamp, Mark: mark, Value: r.Value}
		h.Mark = max(h.Mark, x.ownerMarks[oldOwner%x.was()])
		return x.add(r, h, order, partition)
	})
	done.strayMark = mark
	return done, err
}

func (x *sorter) add(r *fetch.Record, h task.HandedOver, order rank, partition int32) error {
	latest := &x.latest[crc32.ChecksumIEEE(r.Key)%keySlots]
	*latest = max(*latest, h.Timestamp)
	key := binary.BigEndian.AppendUint32(x.key[:0], uint32(x.ownerOf(r.Key, partition)))
	if x.input.KeepsTime() {
		key = kbin.AppendVarintBytes(key, r.Key)
	}
	key = append(task.AppendTime(key, *latest), byte(order))
	key = binary.BigEndian.AppendUint32(key, uint32(partition))
	x.key = binary.BigEndian.AppendUint64(key, uint64(r.Offset))
	x.value = cut.AppendRecord(x.value[:0], &fetch.Record{Key: r.Key, Value: h.Append(nil), RawHeaders: r.RawHeaders})
	return x.spool.Add(x.key, x.value)
}

// sortByMark replaces the spool, which holds each key's records together.
func (x *sorter) sortByMark() error {
	byKey := x.spool
	if err := byKey.Flush(); err != nil {
		return err
	}
	x.spool = x.move.config.Space.Table(sortedTable)
	var lastGroup []byte
	var lastMark int64
	err := byKey.Each(sortedTable, func(key, encoded []byte) error {
		r, err := cut.ParseRecord(encoded)
		if err != nil {
			return err
		}
		h, err := task.ParseHandedOver(r.Value)
		if err != nil {
			return err
		}
		group, order := key[:len(key)-orderSize], key[len(key)-orderSize:]
		if r.Key != nil && bytes.Equal(group, lastGroup) {
			h.Mark = max(h.Mark, lastMark)
		}
		lastGroup, lastMark, h.InOrder = group, h.Mark, true
		r.Value = h.Append(nil)
		x.key = append(task.AppendTime(append(x.key[:0], key[:taskSize]...), h.Mark), order...)
		x.value = cut.AppendRecord(x.value[:0], &r)
		return x.spool.Add(x.key, x.value)
	})
	if err != nil {
		return err
	}
	return byKey.Drop()
}

func (x *sorter) sendAll() error {
	if err := x.spool.Flush(); err != nil {
		return err
	}
	topic := x.to.Handover(x.input)
	return x.spool.Each(sortedTable, func(key, encoded []byte) error {
		r, err := cut.ParseRecord(encoded)
		if err != nil {
			return err
		}
		return x.send(topic, int32(binary.BigEndian.Uint32(key)), &r)
	})
}
