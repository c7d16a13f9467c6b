package processortest

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// storedSavepoint was taken after a rescale, with records waiting in a handover topic and in a re-key.
const storedSavepoint = "testdata/savepoint-v1"

func TestASavepointOfEachFormatVersionIsRestored(t *testing.T) {
	untilSaved := func() *Driver {
		d := New(t, everyKindOfState(), Options{Partitions: 1})
		before(d)
		d.PauseStage("keyed")
		Send(d, notes, "m", "re-keyed")
		d.Pause()
		Send(d, notes, "n", "handed over")
		d.AddPartitions(notes.Name(), 2)
		d.AddPartitions(labels.Name(), 2)
		d.Rescale()
		return d
	}
	unbroken := untilSaved()
	if _, err := os.Stat(storedSavepoint); err != nil && *writeFixture {
		unbroken.must(os.WriteFile(storedSavepoint, unbroken.Save(), 0o600))
	}
	want := after(unbroken)

	savepoint, err := os.ReadFile(storedSavepoint)
	restored := untilSaved()
	restored.must(err)
	restored.Reset(Reset{DropState: true})
	restored.Restore(savepoint)
	got := after(restored)
	if !slices.Equal(got, want) || !slices.Contains(got, "timer n handed over 01:00:00") || !slices.Contains(got, "timer k Ac 01:00:00") {
		t.Errorf("going on from %s gave %q (-unbroken +fixture):\n%s", storedSavepoint, got, cmp.Diff(want, got))
	}
}
