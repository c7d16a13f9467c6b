package commit

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/state"
)

func TestEachCommitRecordsOffsetIsKnownHoweverTheWavesFall(t *testing.T) {
	r := newRig(t, succeed)
	for most, wantSizes := range map[int][]int{1: {2, 2, 2}, 3: {4, 2}, 100: {6}} {
		// A new task's first commit has two records.
		b := batch{parts: make([]part, 5)}
		for _, i := range []int{0, 2, 3} {
			b.parts[i].work = r.newSource(r.db.Create(state.Source{}, time.Now()), func(int) {}).Seal(time.Now(), false)
		}
		w := waves{batch: b, records: new([]kgo.Record), most: most}
		var sizes []int
		offset := int64(10)
		for wave := w.next(); len(wave) > 0; wave = w.next() {
			sizes = append(sizes, len(wave))
			for i := range wave {
				wave[i].Offset = offset
				offset++
			}
		}
		offsets := []int64{b.parts[0].commitOffset, b.parts[2].commitOffset, b.parts[3].commitOffset}
		if !slices.Equal(sizes, wantSizes) || !slices.Equal(offsets, []int64{11, 13, 15}) {
			t.Errorf("in waves of %d, those had the sizes %v, and the commit records the offsets %v", most, sizes, offsets)
		}
	}
}
