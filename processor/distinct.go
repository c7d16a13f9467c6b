package processor

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/jsonform"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Distinct drops a record if one with the same id was passed on less than within before it, in event time, or
// after it. A nil id function uses the record's key. Records with one id must reach the same task, so the id should
// determine the key. A tombstone always passes.
//
// Ids are forgotten in time. A record that is so old that its id might have been is late, and never passes: see
// [Stream.History], which is as long as within unless it is set, and [Stream.Late].
func Distinct[K, V any](s *Stream[K, V], name string, within time.Duration, id func(Record[K, V]) string) *Stream[K, V] {
	job, out := s.in.job, derive[V](s, "distinct", name)
	out.mayBeLate()
	horizon := job.Horizon(s.in.spec, graph.Horizon{Name: name, Trails: s.trails, History: true})
	seen := NewTable(s.in, name, codec.String, codec.Int64).TTL(EventClock, within)
	seen.spec.ByHand = byHand(codec.String, storedTime{}, seen.expiry.Layout(), idsFollowInput)
	seen.spec.Route = graph.Route{Unknown: id != nil}
	if id == nil {
		recordTypes(job, &seen.spec.Types, name, s.keys, codec.Int64) // The ids are the stream's encoded keys.
		seen.spec.ByHand.Keys = jsonform.Keys(s.keys)
	}
	seen.expiry.Horizon = horizon
	out.history = func(d time.Duration) {
		horizon.Slack, seen.spec.Settings = d.Milliseconds(), fmt.Sprint("within ", within, " and a history of ", d)
	}
	out.history(within)
	job.Last(func() { seen.expiry.Queue.Delay = horizon.Trails + horizon.Slack })

	standIn, what := newStandIn[K, V](), "the id for "+name
	idOf := func(tx *Tx, r Record[K, V]) (string, error) {
		if id == nil {
			raw, _ := s.keyOf(tx, r, name) // A failure has failed the call.
			return string(raw), nil
		}
		own := id(r)
		if !r.NullKey {
			return own, nil
		}
		return own, standIn.check(r, what, func(other Record[K, V]) bool { return id(other) == own })
	}
	s.feedTimed(func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if r.Tombstone {
			return out.push(ctx, tx, r)
		}
		c := tx.call
		key, err := idOf(tx, r)
		if err != nil || c.Failed() {
			return err
		}
		if passed, found := seen.Get(tx, key); found && c.Time() < passed+within.Milliseconds() {
			return nil
		}
		if c.Time() < c.Horizon(horizon) {
			return divert(ctx, tx, out.late, r, horizon)
		}
		seen.Put(tx, key, c.Time())
		return out.push(ctx, tx, r)
	})
	return out
}
