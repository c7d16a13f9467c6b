package changelog

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/state"
)

// Version 1, as released.
const storedGeneration = "\x01" + `{"number":2,"highest":3,"rules":{"main":"murmur2"},"handovers":["payments"],"obsolete":["ledger-main-changelog-g3"]}`

func TestAStoredGenerationIsRead(t *testing.T) {
	want := Generation{2, 3, map[string]partitioner.Rule{"main": partitioner.Murmur2}, []string{"payments"}, []string{"ledger-main-changelog-g3"}}
	got, err := DecodeGeneration([]byte(storedGeneration))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("got the error %v, and (-want +got):\n%s", err, diff)
	}
	for _, foreign := range []string{"", "\x02{}", "\x01[", "\x01" + `{"rules":{"main":"a later one"}}`} {
		if _, err := DecodeGeneration([]byte(foreign)); !errors.Is(err, state.ErrFormat) {
			t.Errorf("%q gave %v", foreign, err)
		}
	}
}

func FuzzGeneration(f *testing.F) {
	f.Add([]byte(storedGeneration))
	f.Fuzz(func(t *testing.T, value []byte) {
		if g, err := DecodeGeneration(value); err == nil {
			if owner := g.Owner("main", []byte("key"), 1, 3); owner < 0 || owner >= 3 {
				t.Errorf("%+v gives a key to task %d of 3", g, owner)
			}
		}
	})
}
