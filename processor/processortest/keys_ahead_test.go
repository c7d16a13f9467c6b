package processortest

import (
	"context"
	"fmt"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// A task must have read most keys of a backlog from disk before their calls, and each call must still see the one before.
func TestKeysOfABacklogAreReadAhead(t *testing.T) {
	const keys = 2000
	job := processor.NewJob("ahead")
	texts := processor.NewTable(job, "texts", codec.String, codec.String)
	processor.From(job, notes).Handle(func(_ context.Context, tx *processor.Tx, r note) error {
		text, _ := texts.Get(tx, r.Key)
		texts.Put(tx, r.Key, text+r.Value)
		return nil
	})
	d := New(t, job, Options{Partitions: 1})
	sendAll := func(values ...string) {
		d.Pause()
		for i := range keys * len(values) {
			Send(d, notes, fmt.Sprint(i%keys), values[i/keys])
		}
	}
	sendAll("a")
	d.Resume()
	d.Crash() // The keys now lie on disk only.

	sendAll("b", "c")
	for more := true; more; {
		_, more = d.step(d.tasks[0])
	}
	work := d.tasks[0].task.Seal(d.now, false)
	if counts := work.Counts; counts.In != 2*keys || counts.Hits < counts.In-keys/50 {
		t.Errorf("%d of %d calls found their key in the cache", counts.Hits, counts.In)
	}
	d.Crash() // That work was not committed.
	d.Resume()
	stored := Contents(d, "texts", codec.String, codec.String)
	for i := range keys {
		if text := stored[fmt.Sprint(i)]; text != "abc" {
			t.Fatalf("key %d holds %q", i, text)
		}
	}
}
