package processor

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// AggregateBy gives the windows that a [Rekey] and an [Aggregate] would, and sends far less through Kafka. Each task
// folds its own records by the new key, and sends only that part when the window closes. The parts are merged, in no
// fixed order, in the stage of the given name.
//
// Use it where a task sees each key many times in a window, as with totals by country. Where it seldom does, this
// is slower than a re-key. The fold needs a Merge, and the windows cannot be sessions, slide, or have updates or
// corrections. Late records keep their old key, and stay in the stage of s.
func AggregateBy[K, V, J, A any](
	s *Stream[K, V], name string, keys codec.Codec[J], key func(Record[K, V]) J, windows Windows, fold Fold[K, V, A],
) (results *Stream[J, Window[A]], late *Stream[K, V]) {
	job := s.in.job
	job.Refuse(windows.check(name))
	if windows.merges() || windows.updates {
		job.Refuse(fmt.Errorf("%q has sessions, sliding windows, EveryUpdate or Corrections, which AggregateBy cannot give: use Rekey and Aggregate", name))
		windows = Windows{}
	}
	if fold.Codec == nil || fold.Add == nil || fold.Merge == nil {
		job.Refuse(fmt.Errorf("the Fold of %s needs Codec, Add and Merge", name))
	}
	parts, late := foldParts(s, name, keys, key, windows, fold)
	gathered := Rekey(parts, name, keys, fold.Codec, func(part Record[J, A]) J { return part.Key })

	windows.grace, windows.ofParts = 0, true
	merged := newAggregate(gathered, name, "", windows, Fold[J, A, A]{Codec: fold.Codec, Merge: fold.Merge}, keys)
	merged.add = func(sum A, open bool, part Record[J, A]) A {
		if !open {
			return part.Value // The zero A need not be something that Merge can take.
		}
		return fold.Merge(sum, part.Value)
	}
	return merged.results, late
}

// foldParts gives each task's own part of each window, with the window's last millisecond as its time.
func foldParts[K, V, J, A any](
	s *Stream[K, V], name string, keys codec.Codec[J], key func(Record[K, V]) J, windows Windows, fold Fold[K, V, A],
) (parts *Stream[J, A], late *Stream[K, V]) {
	a := newAggregate(s, name, "parts", windows, fold, keys)
	a.open.KeyAfter(graph.TaskSize).Route.ByTask = true
	standIn, what := newStandIn[K, V](), "the new key for "+name
	a.keyOf = func(tx *Tx, r Record[K, V]) ([]byte, bool) {
		buffer := &tx.call.Buffers().Key
		head := binary.BigEndian.AppendUint32((*buffer)[:0], uint32(tx.call.Partition()))
		stored, ok := encodeInto(tx, buffer, head, keys, key(r), "encoding a key for %s", name)
		if !ok || !r.NullKey {
			return stored, ok
		}
		err := standIn.check(r, what, func(other Record[K, V]) bool {
			otherKey, err := keys.Append(tx.call.Buffers().Value[:0], key(other))
			return err == nil && bytes.Equal(otherKey, stored[graph.TaskSize:])
		})
		if err != nil {
			tx.call.Fail(err)
		}
		return stored, err == nil
	}

	parts = &Stream[J, A]{place: a.results.place, keys: keys}
	a.give = func(ctx context.Context, tx *Tx, stored []byte, _, _ int64, rawPart []byte) error {
		key, keyOK := decodeStored(tx, keys, stored[graph.TaskSize:], name)
		part, partOK := decodeValue(tx, a.fold.Codec, stored[graph.TaskSize:], rawPart, name)
		if !keyOK || !partOK {
			return nil
		}
		return parts.push(ctx, tx, timed(tx, key, part))
	}
	return parts, a.late
}
