package runner

import (
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/processor"
)

// findSuperseded marks the redriven records whose key has had a later one, which they must not undo. It reads the
// input again, from the oldest of them up to where the task has come.
func (w *writing[T]) findSuperseded(ctx context.Context, entries []entry[T]) error {
	input := w.lanes[0]
	span := fetch.Span{Start: input.read, End: input.read}
	latest := map[string]int64{}
	for _, e := range entries {
		if e.record.Key != nil {
			latest[string(e.record.Key)], span.Start = -1, min(span.Start, e.record.Offset+1)
		}
	}
	held, err := topics.SpanOf(ctx, w.client, input.at)
	if err != nil {
		return err
	}
	span.Start = max(span.Start, held.Start)
	w.wait.Set("a search for later records of the keys that were sent back")
	defer w.wait.Set("")
	err = fetch.Scanner{Fetcher: w.lookups}.Scan(ctx, input.at, span, func(r *fetch.Record) (bool, error) {
		if _, wanted := latest[string(r.Key)]; wanted && r.Key != nil {
			latest[string(r.Key)] = r.Offset
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	for i := range entries {
		switch e := &entries[i]; {
		case e.record.Key == nil || e.hasLetter:
		case latest[string(e.record.Key)] > e.record.Offset:
			e.superseded = true
			w.trouble.Info("dropping records that were sent back, since their keys have had later ones", "partition", w.id.Partition, "offset", e.record.Offset)
		case e.bad == nil && e.record.Offset+1 < held.Start && !w.keepsLatest:
			e.bad = processor.Reject(fmt.Errorf("it might undo a later record of its key, since offsets up to %d are gone: send it with --to-input to land it all the same", held.Start-1))
		}
	}
	return nil
}
