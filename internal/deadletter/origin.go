package deadletter

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A re-keyed record says where it was first read in a last header, which the task that reads it takes off. The header's
// value is the version, the topic's length and name, the partition and the offset. The numbers are unsigned varints.
// What is the same from record to record comes first, so that a batch's compression leaves little of it.
//
// It is a header, and no part of the envelope, because the first release would stop at an envelope that it does not know.
const (
	// OriginHeader is the key of that header.
	OriginHeader = "lockstep.origin"
	// OriginFeature is what a worker tells its group if it takes the header off. The first release would pass it on to
	// the job's outputs, so it is written only while every member has this feature.
	OriginFeature = "origin"

	originVersion = 1
)

// Origin is the place of the input record from which a re-keyed record stems.
type Origin struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// String returns the form payments[2]@41, or nothing for the zero Origin.
func (o Origin) String() string {
	if o.Topic == "" {
		return ""
	}
	return fmt.Sprintf("%s[%d]@%d", o.Topic, o.Partition, o.Offset)
}

// Append appends the value of the header.
func (o Origin) Append(dst []byte) []byte {
	dst = append(binary.AppendUvarint(append(dst, originVersion), uint64(len(o.Topic))), o.Topic...)
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(o.Partition)), uint64(o.Offset))
}

// ParseOrigin undoes Append. What it cannot read is the zero Origin: no result depends on it, so that stops nothing.
func ParseOrigin(value []byte) Origin {
	if len(value) == 0 || value[0] != originVersion {
		return Origin{}
	}
	rest, whole := value[1:], true
	number := func(limit uint64) uint64 {
		n, size := binary.Uvarint(rest)
		if size <= 0 || n > limit {
			whole = false
			return 0
		}
		rest = rest[size:]
		return n
	}
	length := int(number(math.MaxInt16))
	if length == 0 || length > len(rest) {
		return Origin{}
	}
	topic := string(rest[:length])
	rest = rest[length:]
	partition := number(math.MaxInt32)
	offset := number(math.MaxInt64)
	if !whole {
		return Origin{}
	}
	return Origin{topic, int32(partition), int64(offset)}
}

// CutOrigin takes the header off a re-keyed record's headers, and returns its value, which is nil if there is none.
func CutOrigin(headers []kgo.RecordHeader) (rest []kgo.RecordHeader, value []byte) {
	last := len(headers) - 1
	switch {
	case last < 0 || headers[last].Key != OriginHeader:
		return headers, nil
	case last == 0:
		return nil, headers[0].Value
	}
	return headers[:last:last], headers[last].Value
}
