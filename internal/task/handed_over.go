package task

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/state"
)

// handedOverVersion is the first byte of each value in a handover topic. The second holds the flags below. Then
// come the numbers of [HandedOver] as varints, and the value. The key and the headers are the record's own.
const handedOverVersion = 1

const (
	flagHasValue = 1 << iota
	flagInOrder
)

// HandedOver is a record in a handover topic, without its key and headers.
type HandedOver struct {
	// Where it was written, with its timestamp and its mark there.
	Partition               int32
	Offset, Timestamp, Mark int64
	Value                   []byte // nil is null
	// InOrder says that a rescale has sorted it: none of the records that it handed over after this one has an earlier mark.
	InOrder bool
}

// Append encodes it.
func (h HandedOver) Append(dst []byte) []byte {
	var flags byte
	if h.Value != nil {
		flags |= flagHasValue
	}
	if h.InOrder {
		flags |= flagInOrder
	}
	dst = kbin.AppendVarint(append(dst, handedOverVersion, flags), h.Partition)
	for _, n := range [...]int64{h.Offset, h.Timestamp, h.Mark} {
		dst = kbin.AppendVarlong(dst, n)
	}
	return append(dst, h.Value...)
}

var errHandedOver = failure.Refuse("%w: not a handed-over record of version %d", state.ErrFormat, handedOverVersion)

// ParseHandedOver undoes [HandedOver.Append]. The value is part of raw.
func ParseHandedOver(raw []byte) (HandedOver, error) {
	r := kbin.Reader{Src: raw}
	version, flags := r.Int8(), r.Int8()
	h := HandedOver{Partition: r.Varint(), Offset: r.Varlong(), Timestamp: r.Varlong(), Mark: r.Varlong(), InOrder: flags&flagInOrder != 0}
	if !r.Ok() || version != handedOverVersion || h.Partition < 0 || h.Offset < 0 {
		return HandedOver{}, errHandedOver
	}
	if flags&flagHasValue != 0 {
		h.Value = raw[len(raw)-len(r.Src):]
	}
	return h, nil
}

// unwrapHandedOver makes the message look as it did in its own partition.
func (in *input) unwrapHandedOver() error {
	h, err := ParseHandedOver(in.record.Value)
	m := &in.message
	m.Partition, m.Offset, m.Time, m.Value, in.stamp.Watermark = h.Partition, h.Offset, h.Timestamp, h.Value, h.Mark
	in.inOrder = h.InOrder
	return err
}

// Marker works out the marks of an input's records without handling them. It belongs to one goroutine.
type Marker struct {
	input  *graph.Input
	reader Reader // nil if the input keeps no time
}

// NewMarker is for one of the user's topics.
func NewMarker(in *graph.Input) *Marker {
	if !in.KeepsTime() {
		return &Marker{}
	}
	return &Marker{in, newReader(in, nil)} // Only delivering needs a call.
}

// Next returns the mark of a record, given that of the one before it. A bad record moves nothing. The only errors
// are those that are no record's fault.
func (k *Marker) Next(before int64, r *fetch.Record, partition int32, now time.Time) (mark int64, err error) {
	if k.reader == nil {
		return before, nil
	}
	defer func() {
		if recover() != nil {
			mark, err = before, nil
		}
	}()
	m := Message{Key: r.Key, Value: r.Value, Headers: r.Headers(), Time: r.Timestamp, Topic: k.input.Name, Partition: partition, Offset: r.Offset}
	if m.Time < 0 {
		m.Time = Never
	}
	at, err := k.reader.Load(&m)
	switch {
	case err != nil && failure.KindOf(err) > failure.Rejected:
		return before, err
	case err != nil, checkTime(k.input, at, now) != nil:
		return before, nil //nolint:nilerr // The task that handles the record will say so.
	}
	return max(before, at-k.input.Disorder.Milliseconds()), nil
}

// MovedRekeyed returns a re-keyed record's value for another topic, with its mark raised to the given one. What it says
// of its sender's time holds only at its place in its partition, and for the tasks that there were.
func MovedRekeyed(value []byte, leastMark int64, sameTasks bool) ([]byte, error) {
	e, err := parseEnvelope(value)
	if e.watermark = max(e.watermark, leastMark); !sameTasks {
		e.sender, e.senderTime = 0, Never
	}
	return e.append(nil), err
}
