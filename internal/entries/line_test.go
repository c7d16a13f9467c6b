package entries

import (
	"bytes"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/textfile"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Whatever is taken from a line is printed as one that gives the same bytes.
func FuzzLine(f *testing.F) {
	type value struct {
		Cents int64    `json:"cents"`
		Notes []string `json:"notes"`
	}
	table := &graph.Table{Expiry: new(graph.Queue), ByHand: &graph.ByHand{Keys: jsonform.Keys(codec.String), Values: jsonform.Values(codec.JSON[value]())}}
	read := func(file []byte) (all []edit, err error) {
		err = textfile.Lines(textfile.Decode(bytes.NewReader(file)), 1<<20, func(_ int, text []byte) error {
			l, err := parseLine(text)
			if err != nil {
				return err
			}
			e, err := l.edit(table)
			all = append(all, e)
			return err
		})
		return all, err
	}
	f.Add([]byte(`{"key":"a\u202e","value":{"cents":1,"notes":["\u0085"]},"expires":"2026-01-31T12:00:00+01:00","task":1,"tasks":2}`))
	f.Add([]byte("\ufeff{\"key_base64\":\"/w==\",\"value_base64\":\"e30=\"}\r\n{\"key\":\"\",\"delete\":true}"))
	f.Fuzz(func(t *testing.T, file []byte) {
		all, err := read(file)
		if err != nil {
			return
		}
		for _, e := range all {
			if e.Key == nil {
				t.Fatal("an edit has no key")
			} else if e.Value == nil {
				continue
			}
			var printed bytes.Buffer
			l, err := show(table, graph.Entry{Key: e.Key, Value: e.Value, Expires: e.Expires.UTC()})
			if err == nil {
				err = operate.PrintJSON(&printed, "", l)
			}
			again, readErr := read(printed.Bytes())
			if err != nil || readErr != nil || len(again) != 1 || !bytes.Equal(again[0].Key, e.Key) || !table.ByHand.Values.Alike(again[0].Value, e.Value) {
				t.Fatalf("%+v is printed as %s, %v, and read as %+v, %v", e, &printed, err, again, readErr)
			}
		}
	})
}
