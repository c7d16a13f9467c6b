package cut

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/state"
)

// recordsTable is the one table of a backlog. Its keys are offsets, in 8 big-endian bytes.
const recordsTable = "records"

// backlog is records of one partition of the job's own topics. Those before the task's place no longer count.
type backlog struct {
	*scratch.Spool
	next int64 // the offset up to which the partition has been read
}

func (t *Task) backlogOf(topic string) *backlog {
	if t.waiting[topic] == nil {
		t.waiting[topic] = &backlog{Spool: t.space.Table(recordsTable)}
	}
	return t.waiting[topic]
}

// ReadWaiting goes on reading what waits for the task in a topic that its commit names.
func (t *Task) ReadWaiting(ctx context.Context, scan changelog.Scan, p fetch.Partition, end int64) error {
	b := t.backlogOf(p.Topic)
	span := fetch.Span{Start: max(b.next, t.Commit.Place(p.Topic).Offset), End: end}
	if span.Start >= span.End {
		return nil
	}
	var key, value []byte
	err := scan(ctx, p, span, func(r *fetch.Record) (bool, error) {
		key, value = binary.BigEndian.AppendUint64(key[:0], uint64(r.Offset)), AppendRecord(value[:0], r)
		t.Largest = max(t.Largest, len(value))
		return true, b.Add(key, value)
	})
	if err = errors.Join(err, b.Flush()); err != nil {
		return fmt.Errorf("reading %s: %w", p, err)
	}
	b.next = end
	return nil
}

// EachWaiting visits in order the records that wait in one of the job's own topics. They are the caller's to keep.
func (t *Task) EachWaiting(topic string, visit func(*fetch.Record) error) error {
	return t.eachWaiting(topic, func(offset, encoded []byte) error {
		r, err := ParseRecord(encoded)
		if err != nil {
			return err
		}
		r.Offset = int64(binary.BigEndian.Uint64(offset))
		return visit(&r)
	})
}

func (t *Task) eachWaiting(topic string, visit func(offset, encoded []byte) error) error {
	b, at := t.waiting[topic], t.Commit.Place(topic)
	if b == nil || at == nil {
		return nil
	}
	return b.Each(recordsTable, func(offset, encoded []byte) error {
		if int64(binary.BigEndian.Uint64(offset)) < at.Offset {
			return nil
		}
		return visit(offset, encoded)
	})
}

// AppendRecord encodes a record without its offset: the timestamp as a varint, then the key, the value and the headers.
func AppendRecord(dst []byte, r *fetch.Record) []byte {
	dst = kbin.AppendVarlong(dst, r.Timestamp)
	dst = kbin.AppendVarintBytes(dst, r.Key)
	dst = kbin.AppendVarintBytes(dst, r.Value)
	return append(dst, r.RawHeaders...)
}

// ParseRecord undoes [AppendRecord]. The record's bytes are part of encoded.
func ParseRecord(encoded []byte) (fetch.Record, error) {
	in := kbin.Reader{Src: encoded}
	r := fetch.Record{Timestamp: in.Varlong(), Key: in.VarintBytes(), Value: in.VarintBytes()}
	if !in.Ok() {
		return r, fmt.Errorf("%w: a waiting record is cut short", state.ErrFormat)
	}
	r.RawHeaders = in.Src
	return r, nil
}
