package processor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Fold says how records add up to an aggregate, which starts as the zero A. Records arrive in the order in which
// they were read, so the result should not depend on that order.
type Fold[K, V, A any] struct {
	Codec codec.Codec[A]
	Add   func(A, Record[K, V]) A
	Merge func(earlier, later A) A // for sessions, sliding windows, corrections and [AggregateBy]
}

// Window is the aggregate of one key's records from Start up to, and without, End.
type Window[A any] struct {
	Start, End time.Time
	Value      A
}

// Aggregate folds each key's records by window. The name is what its state is stored under, and is unique in the job.
// A closed window's event time is its last millisecond.
//
// A record is late if the partition that it was first read from had passed the end of one of its windows by the grace,
// and the time for corrections. For sessions and sliding windows, it is late if that had passed its own time by more
// than the grace. It then counts in none and goes to the stream late. If nothing follows that stream, it is
// dead-lettered. A tombstone has no value to fold, and counts in no window.
func Aggregate[K, V, A any](s *Stream[K, V], name string, windows Windows, fold Fold[K, V, A]) (results *Stream[K, Window[A]], late *Stream[K, V]) {
	s.in.job.Refuse(windows.check(name))
	if fold.Codec == nil || fold.Add == nil || windows.merges() && fold.Merge == nil {
		s.in.job.Refuse(errors.New("the Fold of " + name + " needs Codec, Add and, for sessions, sliding windows and corrections, Merge"))
	}
	a := newAggregate(s, name, "", windows, fold, s.keys)
	a.open.ByHand = a.byHand()
	return a.results, a.late
}

// newAggregate declares windows that store keys of the given codec. For part, see [graph.Builder.Table].
func newAggregate[K, V, J, A any](s *Stream[K, V], name, part string, windows Windows, fold Fold[K, V, A], keys codec.Codec[J]) *aggregate[K, V, A] {
	job := s.in.job
	a := &aggregate[K, V, A]{Windows: windows, fold: fold, name: name, from: s, results: derive[Window[A]](s, "aggregate", name)}
	a.keyOf = func(tx *Tx, r Record[K, V]) ([]byte, bool) { return s.keyOf(tx, r, name) }
	a.add = func(sum A, _ bool, r Record[K, V]) A { return fold.Add(sum, r) }
	a.give = a.pushWindow
	a.late = derive[V](a.results, "late", "")
	grace := windows.grace.Milliseconds()
	a.horizon = job.Horizon(s.in.spec, graph.Horizon{Name: name, Trails: s.trails, Slack: grace})
	a.results.trails += grace
	a.results.held = s.held || !windows.updates
	if windows.updates {
		a.results.trails += windows.size.Milliseconds() // An update has the time of its record.
	}
	add, closer := a.addToWindows, task.NewFire(a.closer)
	if windows.kind == slidingWindows {
		add, closer = a.addToSliding, a.slider
	}
	a.open = operator.NewWindows(job, s.in.spec, name, part, windows.shape(), s.trails+grace, closer)
	a.fold.Codec = recordTypes(job, &a.open.Types, name, keys, fold.Codec)
	a.open.Settings = fmt.Sprint("a grace of ", windows.grace)
	switch {
	case windows.kind == sessionWindows:
		add, a.spans = a.addToSession, operator.NewSessions(job, s.in.spec, name)
	case windows.kind == slidingWindows:
		a.sliding = operator.NewSliding(job, a.open, windows.size.Milliseconds(), a.merge)
	case windows.corrections > 0:
		a.open.Settings += fmt.Sprint(" and corrections for ", windows.corrections)
		a.closed = operator.NewCorrections(job, a.open, a.horizon, windows.corrections.Milliseconds(), a.merge, a.corrected)
	}
	s.feedTimed(func(ctx context.Context, tx *Tx, r Record[K, V]) error {
		if r.Tombstone {
			return nil
		}
		return add(ctx, tx, r)
	})
	return a
}

type aggregate[K, V, A any] struct {
	Windows
	fold    Fold[K, V, A]
	name    string
	from    *Stream[K, V]
	results *Stream[K, Window[A]]
	late    *Stream[K, V]
	open    operator.Windows
	horizon *graph.Horizon
	keyOf   func(*Tx, Record[K, V]) ([]byte, bool)
	add     func(sum A, open bool, r Record[K, V]) A // to a hopping or calendar window
	// give passes on a window that time has brought forth.
	give func(ctx context.Context, tx *Tx, rawKey []byte, start, last int64, stored []byte) error

	spans   operator.Sessions
	sliding *operator.Sliding
	closed  *operator.Corrections
}

func (a *aggregate[K, V, A]) addToWindows(ctx context.Context, tx *Tx, r Record[K, V]) error {
	c := tx.call
	start, end := a.first(c.Time())
	horizon := c.Horizon(a.horizon)
	switch {
	case end > horizon:
	case a.closed == nil:
		return divert(ctx, tx, a.late, r, a.horizon)
	case !a.closed.Takes(c, end):
		return divert(ctx, tx, a.late, r, a.closed.Horizon)
	}
	for hop := a.step(start, end); start <= c.Time(); start, end = start+hop, end+hop {
		key, ok := a.keyOf(tx, r) // Each time, since the steps that follow reuse the buffer.
		if !ok {
			return nil
		}
		if end <= horizon {
			a.closed.Hold(c, key, end-1, a.folded(tx, key, nil, r))
			continue
		}
		var sum A
		stored, open := a.open.Get(c, key, end-1)
		if open {
			sum, _ = decodeValue(tx, a.fold.Codec, key, stored, a.name)
		}
		sum = a.add(sum, open, r)
		if value, ok := encodeValue(tx, nil, a.fold.Codec, sum, a.name); ok {
			a.open.Put(c, key, end-1, value, open)
		}
		if err := a.updated(ctx, tx, r, start, end, sum); err != nil || a.ofParts {
			return err
		}
	}
	return nil
}

// folded adds a record to an encoded aggregate, which is nil if there is none yet. A failure sticks to the call.
func (a *aggregate[K, V, A]) folded(tx *Tx, key, stored []byte, r Record[K, V]) []byte {
	var sum A
	if stored != nil {
		sum, _ = decodeValue(tx, a.fold.Codec, key, stored, a.name)
	}
	encoded, _ := encodeValue(tx, nil, a.fold.Codec, a.fold.Add(sum, r), a.name)
	return encoded
}

// merge implements [operator.Merge].
func (a *aggregate[K, V, A]) merge(c *task.Call, key, earlier, later []byte) []byte {
	tx := &Tx{c}
	first, firstOK := decodeValue(tx, a.fold.Codec, key, earlier, a.name)
	second, secondOK := decodeValue(tx, a.fold.Codec, key, later, a.name)
	if !firstOK || !secondOK {
		return earlier
	}
	encoded, _ := encodeValue(tx, nil, a.fold.Codec, a.fold.Merge(first, second), a.name)
	return bytes.Clone(encoded)
}

func (a *aggregate[K, V, A]) updated(ctx context.Context, tx *Tx, r Record[K, V], start, end int64, sum A) error {
	if !a.updates {
		return nil
	}
	return pushResult(ctx, tx, a.results, withValue(r, Window[A]{a.timeOf(start), a.timeOf(end), sum}), tx.call.Time())
}

func (a *aggregate[K, V, A]) closer(c *task.Call) task.Fire {
	tx := &Tx{c}
	return func(ctx context.Context, last int64, rawKey, stored []byte, discard bool) error {
		start := a.startOf(last)
		if a.kind == sessionWindows {
			start = a.spans.End(c, rawKey, last)
		}
		if a.closed != nil {
			a.closed.Keep(c, rawKey, last, stored)
		}
		if discard || a.updates {
			return nil
		}
		return a.give(ctx, tx, rawKey, start, last, stored)
	}
}

func (a *aggregate[K, V, A]) corrected(ctx context.Context, c *task.Call, rawKey []byte, last int64, stored []byte) error {
	return a.give(ctx, &Tx{c}, rawKey, a.startOf(last), last, stored)
}

func (a *aggregate[K, V, A]) pushWindow(ctx context.Context, tx *Tx, rawKey []byte, start, last int64, stored []byte) error {
	key, keyOK := decodeStored(tx, a.from.keys, rawKey, a.name)
	sum, sumOK := decodeValue(tx, a.fold.Codec, rawKey, stored, a.name)
	if !keyOK || !sumOK {
		return nil
	}
	return a.results.push(ctx, tx, timed(tx, key, Window[A]{a.timeOf(start), a.timeOf(last + 1), sum}))
}
