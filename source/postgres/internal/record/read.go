package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// Texts is a row: PostgreSQL's text of each column, or nil for NULL.
type Texts = map[string]*string

// Value is a record's value.
type Value struct {
	Op               Op
	LSN              string
	XID              uint32
	Time             time.Time
	Key, Unchanged   []string
	Row, OldKey, Old Texts
}

type object = map[string]json.RawMessage

var envelopes = codec.JSON[envelope[object]]()

type envelope[R any] struct {
	Version   int       `json:"v"`
	Op        Op        `json:"op"`
	LSN       string    `json:"lsn"`
	XID       uint32    `json:"xid"`
	Time      time.Time `json:"time"`
	Key       []string  `json:"key,omitempty"`
	Row       R         `json:"row"`
	Unchanged []string  `json:"unchanged,omitempty"`
	OldKey    R         `json:"old_key,omitempty"`
	Old       R         `json:"old,omitempty"`
}

// Parse reads a value.
func Parse(src []byte) (Value, error) {
	e, err := envelopes.Decode(src)
	if err != nil { // A newer format may have members of other types.
		_ = json.Unmarshal(src, &struct{ V *int }{&e.Version})
	}
	switch {
	case e.Version > version:
		return Value{}, codec.Misconfigured(fmt.Errorf("the change has format %d, and this build reads format %d: run a newer one", e.Version, version))
	case err != nil:
		return Value{}, fmt.Errorf("it is no change of a PostgreSQL table: %w", err)
	case e.Version != version || !slices.Contains([]Op{Read, Insert, Update, Delete, Truncate}, e.Op):
		return Value{}, errors.New(`it is no change of a PostgreSQL table, since it lacks a known "v" or "op"`)
	case e.Row == nil && e.Op != Delete && e.Op != Truncate:
		return Value{}, fmt.Errorf("a change with the op %q has no row", e.Op)
	}
	v := Value{Op: e.Op, LSN: e.LSN, XID: e.XID, Time: e.Time, Key: e.Key, Unchanged: e.Unchanged}
	var errs [3]error
	v.Row, errs[0] = textsOf(e.Row)
	v.OldKey, errs[1] = textsOf(e.OldKey)
	v.Old, errs[2] = textsOf(e.Old)
	return v, errors.Join(errs[:]...)
}

// Append writes a value as a test or a re-key needs it. It does not know the columns' types, so each is a string.
func (v Value) Append(dst []byte) ([]byte, error) {
	text, err := json.Marshal(envelope[Texts]{version, v.Op, v.LSN, v.XID, v.Time, v.Key, v.Row, v.Unchanged, v.OldKey, v.Old})
	return append(dst, text...), err
}

func textsOf(row object) (Texts, error) {
	if row == nil {
		return nil, nil
	}
	texts, room := make(Texts, len(row)), make([]string, 0, len(row))
	for name, raw := range row {
		if len(raw) == 0 || string(raw) == "null" {
			texts[name] = nil
			continue
		}
		text, err := textOf(raw)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", name, err)
		}
		room = append(room, text)
		texts[name] = &room[len(room)-1]
	}
	return texts, nil
}

// textOf takes valid JSON.
func textOf(raw json.RawMessage) (string, error) {
	switch raw[0] {
	case 't', 'f':
		return string(raw[:1]), nil
	case '{', '[':
		return "", errors.New("it holds an object or a list, which the source never writes")
	case '"':
		if bytes.IndexByte(raw, '\\') < 0 {
			return string(raw[1 : len(raw)-1]), nil
		}
		var text string
		err := json.Unmarshal(raw, &text)
		return text, err
	}
	return string(raw), nil
}

// AppendKey is [Layout.AppendKey] for the texts of a key's columns.
func AppendKey(dst []byte, key Texts) ([]byte, error) {
	names := slices.Collect(maps.Keys(key))
	var columns []pgoutput.Column
	var row Row
	for _, name := range names {
		if key[name] == nil {
			return dst, fmt.Errorf("column %q of the key is NULL", name)
		}
		columns, row = append(columns, pgoutput.Column{Name: name}), append(row, pgoutput.Value{Is: pgoutput.Present, Text: []byte(*key[name])})
	}
	layout, _ := NewLayout(columns, names)
	return layout.AppendKey(dst, row), nil
}
