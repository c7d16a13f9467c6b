package task

import (
	"encoding/binary"
	"fmt"

	"github.com/lockstep-streams/lockstep/state"
)

// A record of a repartition topic carries the wall clock as its timestamp, so that retention never takes an old
// event for an old record. Its value is an envelope: the version, a kind, the event time as a varint, and a payload.
//
// Version 2 has three more varints before the payload: the record's watermark, the sending task's partition, and that
// task's time. Both times are counted back from the event time. Only stages with event time are sent version 2, so
// that other jobs can run beside the first release.
const (
	envelopePlain = 1
	envelopeTimed = 2
)

type envelopeKind byte

const (
	envelopeValue     envelopeKind = iota // the payload is the user's value
	envelopeTombstone                     // no payload
	envelopeWatermark                     // the first release's way to pass time on; it is skipped
)

type envelope struct {
	kind  envelopeKind
	time  int64
	value []byte

	timed      bool // the fields below are set
	watermark  int64
	sender     int32
	senderTime int64 // the sender sends nothing earlier after this, except late records
}

func (e envelope) append(dst []byte) []byte {
	if !e.timed {
		return append(binary.AppendVarint(append(dst, envelopePlain, byte(e.kind)), e.time), e.value...)
	}
	dst = append(dst, envelopeTimed, byte(e.kind))
	for _, n := range [...]int64{e.time, e.time - e.watermark, int64(e.sender), e.time - e.senderTime} {
		dst = binary.AppendVarint(dst, n)
	}
	return append(dst, e.value...)
}

// maxSender is far above the partition count of any real topic.
const maxSender = 1 << 20

var errEnvelope = fmt.Errorf("%w: not a re-keyed record of version %d or %d", state.ErrFormat, envelopePlain, envelopeTimed)

func parseEnvelope(raw []byte) (envelope, error) {
	if len(raw) < 2 || raw[0] != envelopePlain && raw[0] != envelopeTimed || raw[1] > byte(envelopeWatermark) {
		return envelope{}, errEnvelope
	}
	e := envelope{kind: envelopeKind(raw[1]), timed: raw[0] == envelopeTimed}
	var numbers [4]int64
	count := 1
	if e.timed {
		count = len(numbers)
	}
	rest := raw[2:]
	for i := range count {
		var size int
		if numbers[i], size = binary.Varint(rest); size <= 0 {
			return envelope{}, errEnvelope
		}
		rest = rest[size:]
	}
	if numbers[2] < 0 || numbers[2] > maxSender {
		return envelope{}, errEnvelope
	}
	e.time = numbers[0]
	if e.timed {
		e.watermark, e.sender, e.senderTime = e.time-numbers[1], int32(numbers[2]), e.time-numbers[3]
	}
	if e.kind == envelopeValue {
		e.value = rest
	}
	return e, nil
}

// Payload returns the user's value within that of a re-keyed record. It is nil for a tombstone.
func Payload(rekeyed []byte) ([]byte, error) {
	e, err := parseEnvelope(rekeyed)
	return e.value, err
}

// WithPayload returns the value of a re-keyed record with another payload, and the same times. Nil is a tombstone.
func WithPayload(rekeyed, payload []byte) ([]byte, error) {
	e, err := parseEnvelope(rekeyed)
	if err != nil {
		return nil, err
	}
	e.kind, e.value = envelopeValue, payload
	if payload == nil {
		e.kind = envelopeTombstone
	}
	return e.append(nil), nil
}
