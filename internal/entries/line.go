package entries

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
)

// line is one entry, as it is dumped and loaded.
type line struct {
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
	// The bytes are there if JSON cannot say all that they hold.
	KeyBytes   []byte `json:"key_base64,omitzero"`
	ValueBytes []byte `json:"value_base64,omitzero"`

	Expires time.Time `json:"expires,omitzero"`
	Start   time.Time `json:"start,omitzero"`
	End     time.Time `json:"end,omitzero"`
	ID      string    `json:"id,omitempty"`

	// Task, of so many Tasks, is there if the key does not tell it.
	Task  *int32 `json:"task,omitempty"`
	Tasks int32  `json:"tasks,omitempty"`

	Error  string `json:"error,omitempty"` // why the key or the value does not decode
	Delete bool   `json:"delete,omitempty"`
}

func show(table *graph.Table, e graph.Entry) (line, error) {
	key, err := table.ByHand.Keys.Show(e.Key)
	if err != nil {
		return line{}, err
	}
	value, err := table.ByHand.Values.Show(e.Value)
	if err != nil {
		return line{}, err
	}
	l := line{Key: key.JSON, Value: value.JSON, KeyBytes: key.Bytes, ValueBytes: value.Bytes, Expires: e.Expires, Start: e.Start, End: e.End, ID: e.ID}
	switch {
	case key.Damage != nil:
		l.Error = "the key does not decode: " + key.Damage.Error()
	case value.Damage != nil:
		l.Error = "the value does not decode: " + value.Damage.Error()
	}
	return l, nil
}

// parseLine refuses a line whose fields are not those of an entry that can be loaded.
func parseLine(text []byte) (l line, err error) {
	fields, err := jsonform.Fields(text)
	if err != nil {
		return l, withAdvice(err, text)
	}
	for _, name := range fields {
		// The decoder ignores case, and so would let "Key" replace "key".
		if name != strings.ToLower(strings.ToUpper(name)) {
			return l, fmt.Errorf("it has the unknown field %q: the names are in lower case", name)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&l); err != nil {
		return l, fmt.Errorf(`it is not of the form {"key":...,"value":...}: %w`, err)
	}
	hasValue := l.Value != nil || l.ValueBytes != nil
	switch {
	case l.Key == nil && l.KeyBytes == nil:
		return l, errors.New(`it has no "key"`)
	case l.Delete && hasValue:
		return l, errors.New(`it has both "delete" and a value`)
	case !l.Delete && !hasValue:
		return l, errors.New(`it has no "value": to delete the key, write "delete":true`)
	case !l.Start.IsZero() || !l.End.IsZero() || l.ID != "":
		return l, errors.New("it is of a window or an effect, and not of this table")
	}
	return l, nil
}

// withAdvice names the form that a file seems to have.
func withAdvice(err error, text []byte) error {
	switch text = bytes.TrimSpace(text); {
	case text[0] == '[':
		return fmt.Errorf("%w (write one entry a line: `jq -c '.[]'` makes that of an array)", err)
	case string(text) == "{":
		return fmt.Errorf("%w (write one entry a line: `jq -c .` does that)", err)
	}
	return err
}

// edit turns a line into the table's bytes.
func (l line) edit(table *graph.Table) (e edit, err error) {
	e = edit{Expires: l.Expires, Task: l.Task, Tasks: l.Tasks}
	if !l.Expires.IsZero() && table.Expiry == nil {
		return e, fmt.Errorf(`it has "expires", and %q has no TTL`, table.Name)
	}
	if e.Key, err = take(table.ByHand.Keys, "key", l.Key, l.KeyBytes); err != nil || l.Delete {
		return e, err
	}
	e.Value, err = take(table.ByHand.Values, "value", l.Value, l.ValueBytes)
	return e, err
}

func take(form jsonform.Form, what string, text json.RawMessage, encoded []byte) ([]byte, error) {
	encoded, err := jsonform.Take(form, text, encoded)
	switch {
	case errors.Is(err, jsonform.ErrEdited):
		return nil, fmt.Errorf(`the %s is not what "%[1]s_base64" says: to change it, remove that field, and with it what JSON cannot say`, what)
	case err != nil && len(text) > 0 && !json.Valid(text) && !bytes.ContainsAny(text, `"{[`):
		return nil, fmt.Errorf(`the %s: %w (a string needs its quotes, as in --%[1]s '"alice"')`, what, err)
	case err != nil:
		return nil, fmt.Errorf("the %s: %w", what, err)
	}
	return encoded, nil
}
