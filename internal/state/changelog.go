package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Version is the version of the changelog's records, of the offsets' metadata and of a copy's layout.
const Version = 1

// ErrFormat means that something stored was written by a newer release, or not by Lockstep at all.
var ErrFormat = errors.New("unknown format")

// A changelog key is a table's name, a zero byte and the user's key. A value is the version byte and the user's
// value, so that only a delete is null. Lockstep's own keys are those of the table whose name is empty.
const (
	// CommitKey is the key of the [Commit] with which each transaction ends its writes to a changelog partition.
	CommitKey = "\x00commit"
	// OriginKey is the key of the [Origin].
	OriginKey = "\x00origin"
)

// Commit ties a task's state to its input offsets.
type Commit struct {
	Stage  string            `json:"stage"`
	Number uint64            `json:"number"` // also in the metadata of the offsets that commit with it
	Inputs []Input           `json:"inputs"`
	Tables map[string]string `json:"tables,omitempty"` // from name to shape, which says how to read the table
	// Watermark is the task's event time in Unix milliseconds, and Forwarded is how much of it later stages know.
	Watermark *int64 `json:"watermark,omitempty"`
	Forwarded *int64 `json:"forwarded,omitempty"`
}

// Input is a task's place in one input topic.
type Input struct {
	Topic      string    `json:"topic"`
	TopicID    uuid.UUID `json:"topic_id"`
	Partitions int32     `json:"partitions"`
	Offset     int64     `json:"offset"`          // the next to read
	Marks      []int64   `json:"marks,omitempty"` // its watermark; after a re-key, one for each upstream task
}

// Origin is the first record of every changelog partition. It is written once, so compaction keeps it for ever,
// and a changelog that lacks it has lost its head.
type Origin struct {
	Partitions int32 `json:"partitions"` // of the stage at that time
}

// Encode returns the record's changelog value.
func (c Commit) Encode() []byte { return encode(c) }

// Encode returns the record's changelog value.
func (o Origin) Encode() []byte { return encode(o) }

func encode[T Commit | Origin | position](v T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // These types hold nothing that JSON cannot express.
	}
	return append([]byte{Version}, text...)
}

// DecodeCommit reads the value of a record with the key [CommitKey].
func DecodeCommit(value []byte) (Commit, error) { return decode[Commit](value) }

// DecodeOrigin reads the value of a record with the key [OriginKey].
func DecodeOrigin(value []byte) (Origin, error) { return decode[Origin](value) }

func decode[T Commit | Origin | position](value []byte) (v T, err error) {
	if err := checkValue(value); err != nil {
		return v, err
	}
	if err := json.Unmarshal(value[1:], &v); err != nil {
		return v, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return v, nil
}

func checkValue(value []byte) error {
	switch {
	case len(value) == 0:
		return fmt.Errorf("%w: a value without a version", ErrFormat)
	case value[0] != Version:
		return fmt.Errorf("%w: version %d, where this build reads version %d", ErrFormat, value[0], Version)
	}
	return nil
}

func checkRecord(key, value []byte) error {
	if bytes.IndexByte(key, 0) < 0 || string(key) == positionKey {
		return fmt.Errorf("%w: a key that belongs to no table", ErrFormat)
	}
	if value == nil {
		return nil
	}
	return checkValue(value)
}

// RecordSize is the size of the changelog key and value that hold one entry of a table.
func RecordSize(table string, key, value []byte) int { return len(table) + len(key) + len(value) + 2 }

const metadataPrefix = "lockstep/"

// OffsetMetadata is the metadata of the offsets that commit together with the given commit number.
func OffsetMetadata(number uint64) string {
	return metadataPrefix + strconv.Itoa(Version) + " " + strconv.FormatUint(number, 10)
}

// ParseOffsetMetadata returns the commit number in an offset's metadata, or zero if Lockstep did not commit it.
func ParseOffsetMetadata(metadata string) (uint64, error) {
	rest, ours := strings.CutPrefix(metadata, metadataPrefix)
	if !ours {
		return 0, nil
	}
	version, digits, _ := strings.Cut(rest, " ")
	number, err := strconv.ParseUint(digits, 10, 64)
	if version != strconv.Itoa(Version) || err != nil {
		return 0, fmt.Errorf("%w: offset metadata %q", ErrFormat, metadata)
	}
	return number, nil
}
