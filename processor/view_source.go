package processor

import (
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// ViewOf reads a topic as a view: each record sets its key's row, and a tombstone deletes it. The topic is read from
// its start, in a stage of its own that has the view's name, so it may have any number of partitions.
func ViewOf[K, V any](job *Job, name string, topic *Topic[K, V]) *View[K, V] {
	s := From(job.Stage(name), topic)
	return asView(s, name, topic.values, s.source.asRead())
}

// AsView is [ViewOf] for any stream, in that stream's stage. If its records all come from one topic, that topic's order
// says which is a key's latest, even for one that is redriven. Otherwise their event times do, and then their arrival,
// and each deleted key is remembered. A record without a key is bad.
func AsView[K, V any](s *Stream[K, V], name string, values codec.Codec[V]) *View[K, V] {
	return asView(s, name, values, nil)
}

func asView[K, V any](s *Stream[K, V], name string, values, asRead codec.Codec[V]) *View[K, V] {
	byTime, shape := !s.inTopicOrder(), "view"
	if byTime {
		shape = "view in order of time"
	}
	v, superseded := viewOfStream(s, name, shape, values)
	v.rows.KeepsDeletes = byTime
	if s.source != nil && !s.source.input.Rekey {
		v.rows.Types.(*stored.Types).Remedy = "AsView and codec.Upgrade(%d, ...)" // The topic's own codec must stay as it is.
	}
	s.feed(func(_ context.Context, tx *Tx, r Record[K, V]) error {
		rawKey, ok := s.keyOf(tx, r, name)
		if !ok || superseded(tx, rawKey) {
			return nil
		}
		u := update[K, V]{key: r.Key, rawKey: rawKey, value: r.Value}
		if !r.Tombstone {
			u.raw, _ = encodeRead(tx, v.values, asRead, r.Value, name) // A failure has failed the call.
		}
		var rank int64
		if byTime {
			rank = tx.call.Time()
		}
		v.set(tx, u, rank)
		return nil
	})
	return v
}

// Apply is [AsView] for records that each say how a row changes, as change events and patches do. The function is
// given the key's row, if one is found, and returns the new row, or false to delete it. Its errors are those of a
// handler. A tombstone deletes the row without a call.
//
// Records are applied as they arrive. One that is redriven after a later one of its topic and key has been applied
// is dead-lettered again.
func Apply[K, E, V any](s *Stream[K, E], name string, values codec.Codec[V], apply func(row V, found bool, r Record[K, E]) (V, bool, error)) *View[K, V] {
	v, superseded := viewOfStream(s, name, "view", values)
	s.feed(func(_ context.Context, tx *Tx, r Record[K, E]) (err error) {
		rawKey, ok := s.keyOf(tx, r, name)
		if !ok {
			return nil
		}
		if superseded(tx, rawKey) {
			return Reject(fmt.Errorf("%s has taken a later record for its key since it was set aside", name))
		}
		var row V
		var keep bool
		if !r.Tombstone {
			old, found := v.get(tx, rawKey)
			row, keep, err = apply(old, found, r)
		}
		if err == nil && keep {
			v.put(tx, r.Key, rawKey, row)
		} else if err == nil {
			v.set(tx, update[K, V]{key: r.Key, rawKey: rawKey}, 0)
		}
		return err
	})
	return v
}

// viewOfStream declares a view that a stream fills. The function that it returns is [task.Call.Superseded].
func viewOfStream[K, E, V any](s *Stream[K, E], name, shape string, values codec.Codec[V]) (*View[K, V], func(tx *Tx, key []byte) bool) {
	s.refuseViews(name)
	v := newView(s.then(graph.ViewKind, name), name, "", shape, s.keys, values)
	for _, origin := range s.origins {
		origin.Fills = append(origin.Fills, name)
	}
	if s.source != nil {
		s.source.views = append(s.source.views, v)
	}
	if !s.inTopicOrder() {
		return v, func(*Tx, []byte) bool { return false }
	}
	input, setAside := s.origins[0], s.in.job.Table(s.in.spec, name, "set-aside", "offset").KeyAfter(1)
	input.SetAside = append(input.SetAside, setAside)
	return v, func(tx *Tx, key []byte) bool { return tx.call.Superseded(setAside, key) }
}
