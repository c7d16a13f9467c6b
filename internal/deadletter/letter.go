// Package deadletter is the format of dead letters, and of the records that send them back.
//
// A dead letter has the key, value and headers of the record that failed, unchanged, and one more header, the last,
// that holds a [Letter] as JSON. A redriven record is the same record again, in its stage's redrive topic.
package deadletter

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Header is the key of the header that holds the Letter.
	Header = "lockstep.dead-letter"
	// Version is the version of the format.
	Version = 1

	maxErrorBytes = 2048
)

// Letter says where a record came from and why it failed.
type Letter struct {
	Version   int    `json:"version"`
	Stage     string `json:"stage"`
	Partition int32  `json:"partition"`
	// Topic, Offset and Timestamp (Unix milliseconds) are those of the failed record.
	Topic     string `json:"topic,omitempty"`
	Offset    int64  `json:"offset"`
	Timestamp int64  `json:"timestamp"`
	// Origin is where the record was first read, if Topic is a re-key's. It is zero if that is not known.
	Origin Origin `json:"origin,omitzero"`
	// Timer is set instead of Topic if it was a timer, window or join that failed when its time came. Timestamp is
	// then that time, and key and value are what was stored for it. Such a letter cannot be sent back.
	Timer    string    `json:"timer,omitempty"`
	Error    string    `json:"error"`
	FailedAt time.Time `json:"failed_at"`
	// Omitted means that value and headers, and perhaps the key, were too large to keep: they are still at Topic,
	// Partition and Offset.
	Omitted bool `json:"omitted,omitempty"`
	// Mended means that the value is not the one at that place, but was given with a redrive.
	Mended bool `json:"mended,omitempty"`
}

// Attach returns headers with the letter after them.
func (l Letter) Attach(headers []kgo.RecordHeader) []kgo.RecordHeader {
	l.Version = Version
	if len(l.Error) > maxErrorBytes {
		l.Error = strings.ToValidUTF8(l.Error[:maxErrorBytes], "") + "..."
	}
	text, err := json.Marshal(l)
	if err != nil {
		panic(err) // A Letter holds nothing that JSON cannot express.
	}
	return append(headers[:len(headers):len(headers)], kgo.RecordHeader{Key: Header, Value: text})
}

// Detach undoes Attach.
func Detach(headers []kgo.RecordHeader) (Letter, []kgo.RecordHeader, error) {
	last := len(headers) - 1
	if last < 0 || headers[last].Key != Header {
		return Letter{}, nil, errors.New("not a dead letter: its last header is not " + Header)
	}
	var l Letter
	if err := json.Unmarshal(headers[last].Value, &l); err != nil {
		return Letter{}, nil, fmt.Errorf("header %s: %w", Header, err)
	}
	if l.Version != Version {
		return Letter{}, nil, fmt.Errorf("a dead letter of version %d, where this build reads version %d", l.Version, Version)
	}
	return l, headers[:last], nil
}
