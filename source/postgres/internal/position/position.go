// Package position is what the source stores in Kafka, with each commit, about how far it has come.
//
// It keeps one promise: of each table, the topic holds exactly the rows that its [Table] covers, as they were at the
// [Position]. A snapshot widens what is covered, and the stream moves the position. Neither does both, so either can
// be interrupted at any commit.
package position

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// version is the member "v" of every entry.
const version = 1

// The keys of entries. A table's ends in its topic.
const (
	positionKey = "position"
	tablePrefix = "table "
)

// Position is a place in one database's log.
type Position struct {
	Number      uint64 `json:"number"` // counts commits; zero before the first
	System      string `json:"system"`
	Database    uint32 `json:"database"`
	Publication uint32 `json:"publication"`
	// LSN is a place before which every transaction has been dealt with. It is zero until the slot exists.
	LSN pgoutput.LSN `json:"lsn"`
	// Skip counts the changes that have been dealt with of a large transaction, which commits at LSN.
	Skip   int64 `json:"skip"`
	Tables int   `json:"tables"` // how many entries of tables go with it
}

// Phase says which of a table's rows are covered.
type Phase string

// The phases.
const (
	Loading    Phase = "loading"    // those up to the cursor
	Refreshing Phase = "refreshing" // all, but those after the cursor may have old values, and are to be read again
	Following  Phase = "following"  // all
)

// Table says what one topic holds.
type Table struct {
	Topic      string        `json:"topic"`
	TopicID    uuid.UUID     `json:"topic_id"`
	Partitions int32         `json:"partitions"`
	Name       string        `json:"name"`
	Shape      catalog.Shape `json:"shape"`
	Phase      Phase         `json:"phase"`
	Cursor     Cursor        `json:"cursor"`
}

// CoversNothing reports whether no row of the table has been read.
func (t Table) CoversNothing() bool { return t.Phase == Loading && t.Cursor.Rank == nil }

// Entry is a record of the source's compacted topic. One without a value deletes its key.
type Entry struct{ Key, Value []byte }

type stored struct {
	Version  int       `json:"v"`
	Position *Position `json:"position,omitempty"`
	Table    *Table    `json:"table,omitempty"`
}

func (s stored) entry(key string) Entry {
	s.Version = version
	value, _ := json.Marshal(s) // Its types cannot fail.
	return Entry{[]byte(key), value}
}

// Entry stores the position.
func (p Position) Entry() Entry { return stored{Position: &p}.entry(positionKey) }

// Entry stores the table.
func (t Table) Entry() Entry { return stored{Table: &t}.entry(tablePrefix + t.Topic) }

// Forget deletes the entry of a topic's table.
func Forget(topic string) Entry { return Entry{Key: []byte(tablePrefix + topic)} }

// State is all that is stored.
type State struct {
	Position
	ByTopic map[string]Table
}

// Decode takes the last value of each key that has one.
func Decode(values map[string][]byte) (State, error) {
	state := State{ByTopic: map[string]Table{}}
	for key, value := range values {
		var s stored
		err := json.Unmarshal(value, &s)
		topic, isTable := strings.CutPrefix(key, tablePrefix)
		switch {
		case s.Version > version:
			return state, fmt.Errorf("it has format %d, and this build reads format %d: run a newer one", s.Version, version)
		case err == nil && s.Version == version && key == positionKey && s.Position != nil:
			state.Position = *s.Position
		case err == nil && s.Version == version && isTable && s.Table != nil && s.Table.valid(topic):
			state.ByTopic[topic] = *s.Table
		default:
			return state, fmt.Errorf("its record with the key %.80q was not written by a source", key)
		}
	}
	if state.Tables != len(state.ByTopic) {
		return state, fmt.Errorf("it has lost records: it should describe %d tables, and describes %d", state.Tables, len(state.ByTopic))
	}
	return state, nil
}

func (t Table) valid(topic string) bool {
	knownPhase := t.Phase == Loading || t.Phase == Refreshing || t.Phase == Following
	wholeRank := t.Cursor.Rank == nil || len(t.Cursor.Rank) == OrderOf(t.Shape).rankSize()
	return t.Topic == topic && t.Partitions > 0 && knownPhase && wholeRank
}
