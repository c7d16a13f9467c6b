package changelog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/state"
)

// OriginKey is the key of the [Origin].
const OriginKey = "\x00origin"

// Commit ties a task's state to its input offsets. Each transaction ends its writes to a changelog partition with one,
// under [state.CommitKey].
type Commit struct {
	Requires []Feature `json:"-"`

	Stage  string            `json:"stage"`
	Number uint64            `json:"number"` // also in the metadata of the offsets that commit with it
	Inputs []Input           `json:"inputs"`
	Tables map[string]string `json:"tables,omitempty"` // from name to shape, which says how to read the table
	Types  Types             `json:"types,omitempty"`

	Partitioners Partitioners `json:"partitioners,omitempty"`

	// Settings says, by stored name, what a step was run with. They may change, and --plan then says so.
	Settings map[string]string `json:"settings,omitempty"`

	// Watermark is the task's event time. Like all times here it is in Unix milliseconds.
	Watermark *int64 `json:"watermark,omitempty"`
	// Passed is, by stored name, the time before which a step has closed or forgotten what it held.
	Passed map[string]int64 `json:"passed,omitempty"`
	// Sent is, by re-key, the time before which the task will send nothing more, except late records.
	Sent map[string]int64 `json:"sent,omitempty"`
	// Busy means that not all results of the records read so far are out.
	Busy bool `json:"busy,omitempty"`
}

// Input is a task's place in one input topic.
type Input struct {
	Topic      string    `json:"topic"`
	TopicID    uuid.UUID `json:"topic_id"`
	Partitions int32     `json:"partitions"`
	Offset     int64     `json:"offset"` // the next to read
	// LeaderEpoch is that of the record before the offset, if it is known. It shows whether that record is still there.
	LeaderEpoch *int32 `json:"leader_epoch,omitempty"`
	// Watermarks holds the input's event time. Without the feature [Progress], a re-key has one for each sending task.
	Watermarks []int64 `json:"marks,omitempty"`
	// Fills names the lookups that the input's records reach. It is nil, and not empty, if the first release wrote it.
	Fills []string `json:"fills,omitzero"`
	// Rewound means that a reset has just put the input back to its start.
	Rewound bool `json:"rewound,omitempty"`
	// Search is set if the input has a handover topic.
	Search *Search `json:"search,omitempty"`
	// Floor is set on a re-key whose task has taken keys from tasks that were further in event time than it is.
	Floor *Floor `json:"floor,omitempty"`
}

// Floor keeps closed what other tasks had closed before a rescale.
type Floor struct {
	Mark int64 `json:"mark"` // the least that a redriven record is taken to have
	From int64 `json:"from"` // the same holds for the re-key's own records from this offset on
}

// Search is how far a task has looked through its partition for strays: records whose keys have been another
// task's since a rescale.
type Search struct {
	Offset int64 `json:"offset"` // every stray before it has been handed over
	Mark   int64 `json:"mark"`   // no stray from there on will have an earlier mark
	// Until is the wall-clock time at which the search ends, unless it finds another stray.
	Until int64 `json:"until"`
	// Ended means that the task no longer looks ahead, and that nobody waits for it to.
	Ended bool `json:"ended,omitempty"`
}

// Origin is the first record of every changelog partition. It is written once, so compaction keeps it for ever,
// and a changelog that lacks it has lost its head.
type Origin struct {
	Partitions int32 `json:"partitions"` // of the stage at that time
}

// Encode returns the record's changelog value: a JSON object or, if it requires features, an array of those and the
// object. The first release knows nothing of features, and refuses an array wherever it finds one.
func (c Commit) Encode() []byte {
	object := marshal(c)
	if len(c.Requires) == 0 {
		return slices.Concat([]byte{state.Version}, object)
	}
	return slices.Concat([]byte{state.Version, '['}, marshal(c.Requires), []byte{','}, object, []byte{']'})
}

// Encode returns the record's changelog value.
func (o Origin) Encode() []byte { return slices.Concat([]byte{state.Version}, marshal(o)) }

func marshal[T Commit | Origin | Generation | []Feature](v T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // These types hold nothing that JSON cannot express.
	}
	return text
}

func unmarshal[T Commit | Origin | []Feature | [2]json.RawMessage](text []byte) (v T, err error) {
	if err := json.Unmarshal(text, &v); err != nil {
		return v, fmt.Errorf("%w: %w", state.ErrFormat, err)
	}
	return v, nil
}

// checkVersion refuses a changelog value of another version.
func checkVersion(value []byte) error {
	switch {
	case len(value) == 0:
		return fmt.Errorf("%w: a value without a version", state.ErrFormat)
	case value[0] != state.Version:
		return fmt.Errorf("%w: version %d, where this build reads version %d", state.ErrFormat, value[0], state.Version)
	}
	return nil
}

// DecodeCommit reads the value of a record with the key [state.CommitKey].
func DecodeCommit(value []byte) (Commit, error) {
	if err := checkVersion(value); err != nil {
		return Commit{}, err
	}
	return decodeCommit(value[1:])
}

func decodeCommit(text []byte) (Commit, error) {
	if !bytes.HasPrefix(text, []byte{'['}) {
		return unmarshal[Commit](text)
	}
	parts, err := unmarshal[[2]json.RawMessage](text)
	if err != nil {
		return Commit{}, err
	}
	requires, err := unmarshal[[]Feature](parts[0])
	if err != nil {
		return Commit{}, err
	}
	if err := checkFeatures(requires); err != nil {
		return Commit{}, err
	}
	commit, err := unmarshal[Commit](parts[1])
	commit.Requires = requires
	return commit, err
}

// LastCommit returns the last commit record that a copy holds. Its number is zero if there is none.
func LastCommit(local *state.Copy) (Commit, error) {
	text, found, err := local.LastCommit()
	if !found {
		return Commit{}, err
	}
	return decodeCommit(text)
}

// DecodeOrigin reads the value of a record with the key [OriginKey].
func DecodeOrigin(value []byte) (Origin, error) {
	if err := checkVersion(value); err != nil {
		return Origin{}, err
	}
	return unmarshal[Origin](value[1:])
}

// Entry returns the changelog record that sets a table's key.
func Entry(table string, key, value []byte) (recordKey, recordValue []byte) {
	both := make([]byte, 0, len(table)+len(key)+len(value)+2)
	both = append(append(append(both, table...), 0), key...)
	split := len(both)
	both = append(append(both, state.Version), value...)
	return both[:split:split], both[split:]
}
