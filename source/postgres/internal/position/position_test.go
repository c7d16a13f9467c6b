package position_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
)

func fixture(t testing.TB) map[string][]byte {
	text, err := os.ReadFile("testdata/v1.json")
	var entries map[string]json.RawMessage
	if err != nil || json.Unmarshal(text, &entries) != nil {
		t.Fatalf("the fixture cannot be read: %v", err)
	}
	values := map[string][]byte{}
	for key, value := range entries {
		values[key] = value
	}
	return values
}

func TestVersion1IsReadAndWritten(t *testing.T) {
	values := fixture(t)
	state, err := position.Decode(values)
	if err != nil {
		t.Fatal(err)
	}
	table := state.ByTopic["shop.orders"]
	clauses, args := position.OrderOf(table.Shape).Clauses(table.Cursor)
	got := fmt.Sprint(state.LSN, state.Skip, " ", clauses, args)
	if want := `1/A2B3C8 40 WHERE ("id") >= ($1) ORDER BY "id" OFFSET 1[-7]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, entry := range []position.Entry{state.Entry(), table.Entry()} {
		if !bytes.Equal(entry.Value, values[string(entry.Key)]) {
			t.Errorf("%s is written as %s", entry.Key, entry.Value)
		}
	}
}

// A stored cursor holds such a digest.
func TestTheDigestOfARowNeverChanges(t *testing.T) {
	shape := catalog.Shape{Columns: []catalog.Column{{Name: "a", Type: 25}, {Name: "b", Type: 25}}}
	rank := position.OrderOf(shape).Ranker(shape.Relation()).Append(nil, []pgoutput.Value{{Is: pgoutput.Present, Text: []byte("x")}, {Is: pgoutput.Null}})
	if got := hex.EncodeToString(rank); got != "1350c6a2c7f8d3adf1830e4620ba23ce00ab4d9308d6a0ef04ef55218f5d89e8" {
		t.Errorf("got %s", got)
	}
}

func TestWhatCannotBeTrustedIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{`"v":1,"position":{"number":12`, `"v":2,"position":{"number":"twelve"`, "run a newer one"},
		{`"v":1`, `"v":0`, "not written by a source"},
		{`"tables":1`, `"tables":2`, "has lost records"},
		{`"loading"`, `"dozing"`, "not written by a source"},
		{`f/////////k=`, `AA==`, "not written by a source"},
	} {
		values := fixture(t)
		for key, value := range values {
			values[key] = bytes.Replace(value, []byte(c[0]), []byte(c[1]), 1)
		}
		if _, err := position.Decode(values); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %q", c[1], err, c[2])
		}
	}
}

func FuzzDecode(f *testing.F) {
	values := fixture(f)
	f.Add(values["position"], values["table shop.orders"])
	f.Fuzz(func(t *testing.T, at, table []byte) {
		state, err := position.Decode(map[string][]byte{"position": at, "table shop.orders": table})
		if err != nil {
			return
		}
		stored := state.ByTopic["shop.orders"]
		position.OrderOf(stored.Shape).Clauses(stored.Cursor)
		if _, err := position.Decode(map[string][]byte{"position": state.Entry().Value, "table shop.orders": stored.Entry().Value}); err != nil {
			t.Fatal(err)
		}
	})
}
