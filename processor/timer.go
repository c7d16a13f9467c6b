package processor

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Clock says which time a timer or a TTL goes by.
type Clock int

const (
	// EventClock is [Tx.Watermark]. It moves only as records arrive.
	EventClock Clock = iota
	// WallClock is real time, held back while the task or an earlier stage lags: nothing happens at a time until every record
	// written before that time has been handled.
	WallClock
)

func (c Clock) String() string { return operator.Clock(c).String() }

// Timer calls a function at a time chosen for each key. Timers are state: they commit with everything else,
// survive crashes and moves, and each fires exactly once, in order of time within its task.
type Timer[K any] struct {
	timers *operator.Timers
	keys   codec.Codec[K]
}

// NewTimer declares a timer in a stage. The name is what its state is stored under, and is unique in the job.
// The function is a handler like any other; the key's timer is no longer set when it runs.
func NewTimer[K any](in Stage, name string, keys codec.Codec[K], clock Clock, fire func(ctx context.Context, tx *Tx, key K, at time.Time) error) *Timer[K] {
	s := in.stage()
	timers := operator.NewTimers(s.job, s.spec, name, operator.Clock(clock), func(c *task.Call) operator.Ring {
		tx := &Tx{c}
		return func(ctx context.Context, rawKey []byte, at int64) error {
			if key, ok := decodeStored(tx, keys, rawKey, name); ok {
				return fire(ctx, tx, key, timeOf(at))
			}
			return nil
		}
	})
	timers.ByKey.Route.Chosen = true
	recordKeys(s.job, &timers.ByKey.Types, name, keys)
	timers.ByKey.ByHand = byHand(keys, storedTime{}, timers.Layout(), "")
	s.job.Step(s.spec, "timer", name)
	s.spec.HasHandlers = true
	return &Timer[K]{timers: timers, keys: keys}
}

// Set sets the key's timer, or moves it. A time that has passed fires next.
func (t *Timer[K]) Set(tx *Tx, key K, at time.Time) {
	c := tx.call
	switch {
	case at.IsZero():
		c.Fail(fmt.Errorf("timer %s was set to the zero time", t.timers.ByKey.Owner))
	case c.Final() && c.Firing() == t.timers.Queue && !t.timers.Queue.Wall:
		c.Fail(failure.Mark(failure.Fatal, fmt.Errorf("timer %s sets itself after the end of event time, and would never stop", t.timers.ByKey.Owner)))
	}
	if raw, ok := encodeKey(tx, t.keys, key, t.timers.ByKey.Name); ok && !at.IsZero() {
		t.timers.Set(c, raw, millisOf(at))
	}
}

// Cancel removes the key's timer, if it is set.
func (t *Timer[K]) Cancel(tx *Tx, key K) {
	if raw, ok := encodeKey(tx, t.keys, key, t.timers.ByKey.Name); ok {
		t.timers.Cancel(tx.call, raw)
	}
}

// Get returns the time to which the key's timer is set, and whether it is.
func (t *Timer[K]) Get(tx *Tx, key K) (at time.Time, set bool) {
	if raw, ok := encodeKey(tx, t.keys, key, t.timers.ByKey.Name); ok {
		if due, set := t.timers.Get(tx.call, raw); set {
			return timeOf(due), true
		}
	}
	return time.Time{}, false
}
