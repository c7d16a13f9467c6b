package deadletter

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestALetterComesOffWithoutATrace(t *testing.T) {
	// The record may itself be another job's dead letter.
	own := []kgo.RecordHeader{{Key: Header, Value: []byte("theirs")}}
	letter, rest, err := Detach(Letter{Topic: "in", Offset: 7, Error: strings.Repeat("é", 1<<20)}.Attach(own))
	if err != nil || letter.Offset != 7 || len(letter.Error) > maxErrorBytes+3 || len(rest) != 1 || string(rest[0].Value) != "theirs" {
		t.Errorf("got %.100v, %v, %v", letter, rest, err)
	}
}

func FuzzDetach(f *testing.F) {
	f.Add(Letter{Stage: "main"}.Attach(nil)[0].Value)
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		if letter, _, err := Detach([]kgo.RecordHeader{{Key: Header, Value: value}}); err == nil && letter.Version != Version {
			t.Fatalf("took version %d", letter.Version)
		}
	})
}
