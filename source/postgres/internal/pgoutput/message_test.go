package pgoutput_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/source/postgres/internal/pgoutput"
)

// captured returns what PostgreSQL 15 made of testdata/messages.sql, each in the frame that a stream gives it.
func captured(t testing.TB) (frames [][]byte) {
	text, err := os.ReadFile("testdata/messages.hex")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.FieldsSeq(string(text)) {
		frame, err := hex.AppendDecode(append([]byte{'w'}, make([]byte, 24)...), []byte(line))
		if err != nil {
			t.Fatal(err)
		}
		frames = append(frames, frame)
	}
	return frames
}

func show(row []pgoutput.Value) (text string) {
	for _, v := range row {
		text += fmt.Sprintf(" %c%s", v.Is, v.Text)
	}
	return text
}

func TestWhatPostgresWritesIsRead(t *testing.T) {
	var m pgoutput.Message
	var got []string
	var commit pgoutput.LSN
	for _, frame := range captured(t) {
		if err := m.Parse(frame); err != nil {
			t.Fatal(err)
		}
		switch m.Kind {
		case pgoutput.Other:
		case pgoutput.Begin:
			commit = m.Transaction.Commit
		case pgoutput.Commit:
			got = append(got, fmt.Sprint("commit ", commit > 0 && m.Reached > commit))
		case pgoutput.Describe:
			got = append(got, fmt.Sprint(m.Relation.Columns[:2]))
		default:
			got = append(got, fmt.Sprintf("%c%s /%s %v", m.Kind, show(m.Old), show(m.New), m.OldIsWhole))
		}
		for size := range len(frame) - 1 {
			if new(pgoutput.Message).Parse(frame[:size]) == nil && m.Kind != pgoutput.Other {
				t.Errorf("the first %d bytes of %x are taken for a message", size, frame)
			}
		}
	}
	const want = `[{id 23 true} {long 25 false}]
U / t1 u tcalm false
U t1 n n / t2 u tcalm false
I / t3 té n false
D t2 n n / false
[{id 23 true} {long 25 true}]
D t3 té n / true
[{id 23 true} {long 25 true}]
T / false
commit true`
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	frames := captured(f)
	for _, frame := range frames {
		f.Add(frame)
	}
	f.Add(append([]byte{'k'}, make([]byte, 17)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var fresh, used pgoutput.Message
		for _, frame := range frames[:5] {
			_ = used.Parse(frame)
		}
		given := bytes.Clone(data)
		err, usedErr := fresh.Parse(data), used.Parse(data)
		if (err == nil) != (usedErr == nil) || !bytes.Equal(data, given) {
			t.Fatalf("a fresh message gives %v, and a used one %v", err, usedErr)
		}
		if len(fresh.Old)+len(fresh.New)+len(fresh.Tables) > len(data)+1 {
			t.Fatalf("%d bytes make %+v", len(data), fresh)
		}
		if err == nil && show(fresh.Old)+"/"+show(fresh.New) != show(used.Old)+"/"+show(used.New) {
			t.Fatalf("a fresh message holds %+v, and a used one %+v", fresh, used)
		}
	})
}
