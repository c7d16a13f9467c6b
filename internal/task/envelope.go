package task

import (
	"encoding/binary"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/state"
)

// A record of a repartition topic carries the wall clock as its timestamp, so that retention never takes an old
// event for an old record. Its value is an envelope: the version, a kind, the event time as a varint, and a payload.
const envelopeVersion = 1

type envelopeKind byte

const (
	envelopeValue     envelopeKind = iota // the payload is the user's value
	envelopeTombstone                     // no payload
	envelopeWatermark                     // the payload is the sending task's partition, as a varint
)

type envelope struct {
	kind   envelopeKind
	time   int64
	value  []byte
	sender int32
}

func (e envelope) append(dst []byte) []byte {
	dst = binary.AppendVarint(append(dst, envelopeVersion, byte(e.kind)), e.time)
	if e.kind == envelopeWatermark {
		return binary.AppendVarint(dst, int64(e.sender))
	}
	return append(dst, e.value...)
}

// maxSender is far above the partition count of any real topic.
const maxSender = 1 << 20

func parseEnvelope(raw []byte) (e envelope, err error) {
	if len(raw) < 3 || raw[0] != envelopeVersion || raw[1] > byte(envelopeWatermark) {
		return e, fmt.Errorf("%w: not a re-keyed record of version %d", state.ErrFormat, envelopeVersion)
	}
	e.kind = envelopeKind(raw[1])
	var n int
	if e.time, n = binary.Varint(raw[2:]); n <= 0 {
		return e, fmt.Errorf("%w: a re-keyed record without a time", state.ErrFormat)
	}
	switch payload := raw[2+n:]; e.kind {
	case envelopeValue:
		e.value = payload
	case envelopeWatermark:
		sender, n := binary.Varint(payload)
		if n <= 0 || sender < 0 || sender > maxSender {
			return e, fmt.Errorf("%w: a watermark without a sender", state.ErrFormat)
		}
		e.sender = int32(sender)
	case envelopeTombstone:
	}
	return e, nil
}
