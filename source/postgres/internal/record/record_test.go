package record_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/record"
)

func text(s string) pgoutput.Value { return pgoutput.Value{Is: pgoutput.Present, Text: []byte(s)} }

func TestVersion1IsWrittenAndRead(t *testing.T) {
	const key = `{"id":"7","shop":"é"}`
	const value = `{"v":1,"op":"update","lsn":"1/A2B3C8","xid":741,"time":"2026-01-02T03:04:05.678Z","key":["id","shop"],` +
		`"row":{"shop":"é","id":7,"paid":true,"rate":"NaN","note":null},"unchanged":["long"],"old_key":{"id":6,"shop":"é"}}`
	layout, _ := record.NewLayout([]pgoutput.Column{
		{Name: "shop"}, {Name: "id", Type: pgtype.Int8OID}, {Name: "paid", Type: pgtype.BoolOID}, {Name: "rate", Type: pgtype.NumericOID}, {Name: "note"}, {Name: "long"},
	}, []string{"shop", "id"})
	row := record.Row{text("é"), text("7"), text("t"), text("NaN"), {Is: pgoutput.Null}, {Is: pgoutput.Unchanged}}
	var origin record.Origin
	origin.Set(pgoutput.Transaction{Commit: 1<<32 | 0xA2B3C8, XID: 741, Micros: 1767323045678000})
	written := layout.AppendValue(layout.AppendKey(nil, row), record.Change{Op: record.Update, Row: row, OldKey: record.Row{text("é"), text("6")}}, origin)
	if string(written) != key+value {
		t.Errorf("got  %s\nwant %s", written, key+value)
	}
	v, err := record.Parse([]byte(value))
	read, _ := json.Marshal([]record.Texts{v.Row, v.OldKey})
	if want := `[{"id":"7","note":null,"paid":"t","rate":"NaN","shop":"é"},{"id":"6","shop":"é"}]`; err != nil || string(read) != want {
		t.Errorf("got %s, %v", read, err)
	}
}

func FuzzAnyTextReadsBack(f *testing.F) {
	f.Add("a\"b", "\\\n\x01\u2028é")
	f.Fuzz(func(t *testing.T, name, value string) {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return
		}
		layout, _ := record.NewLayout([]pgoutput.Column{{Name: name}}, []string{name})
		written := layout.AppendValue(nil, record.Change{Op: record.Insert, Row: record.Row{text(value)}}, nil)
		v, err := record.Parse(written)
		if err != nil || !json.Valid(written) || v.Row[name] == nil || *v.Row[name] != value {
			t.Fatalf("%s reads back as %+v, %v", written, v, err)
		}
	})
}
