package operator

import (
	"context"
	"encoding/binary"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Timers holds one time for each key, and a queue of the keys in order of time.
//
// A timer that moves later keeps its place in the queue, and is queued again when that place comes up. So putting
// off a timeout, which is what most timers are for, costs one write.
type Timers struct {
	ByKey *graph.Table
	Queue *graph.Queue
}

// Ring handles a timer that is due. The timer is no longer set.
type Ring func(ctx context.Context, key []byte, at int64) error

// NewTimers declares the tables. Each task calls newRing once.
func NewTimers(job *graph.Builder, stage *graph.Stage, name string, clock Clock, newRing func(*task.Call) Ring) *Timers {
	t := &Timers{ByKey: job.Table(stage, name, "", "timer on "+clock.String())}
	t.Queue = clockQueue(job, stage, name, "due", clock, func(c *task.Call) task.Fire {
		ring := newRing(c)
		return func(ctx context.Context, at int64, key, _ []byte, discard bool) error {
			if s, set := t.load(c, key); set && s.due > at {
				t.store(c, key, setting{s.due, s.due})
				c.Postpone(s.due, key)
				return nil
			}
			c.Delete(t.ByKey, key)
			if discard {
				return nil
			}
			return ring(ctx, key, at)
		}
	})
	return t
}

// Set sets a key's timer, or moves it.
func (t *Timers) Set(c *task.Call, key []byte, due int64) {
	old, set := t.load(c, key)
	if set && old.queued <= due {
		t.store(c, key, setting{due, old.queued})
		return
	}
	if set {
		c.Dequeue(t.Queue, old.queued, key)
	}
	t.store(c, key, setting{due, due})
	c.Enqueue(t.Queue, due, key, nil)
}

// Cancel removes a key's timer, if it is set.
func (t *Timers) Cancel(c *task.Call, key []byte) {
	if old, set := t.load(c, key); set {
		c.Dequeue(t.Queue, old.queued, key)
		c.Delete(t.ByKey, key)
	}
}

// Get returns when a key's timer is due, and whether it is set.
func (t *Timers) Get(c *task.Call, key []byte) (due int64, set bool) {
	s, set := t.load(c, key)
	return s.due, set
}

// setting is one key's timer. It is stored as the time due and, if the timer was put off, by how much, as a uvarint.
type setting struct{ due, queued int64 }

func (t *Timers) load(c *task.Call, key []byte) (setting, bool) {
	stored, found := c.Get(t.ByKey, key)
	if !found {
		return setting{}, false
	}
	return readSetting(stored), true
}

func readSetting(stored []byte) setting {
	due := task.ReadTime(stored)
	putOff, _ := binary.Uvarint(stored[task.TimeSize:])
	return setting{due, due - int64(putOff)}
}

func (t *Timers) store(c *task.Call, key []byte, s setting) {
	var space [task.TimeSize + binary.MaxVarintLen64]byte
	value := task.AppendTime(space[:0], s.due)
	if s.queued != s.due {
		value = binary.AppendUvarint(value, uint64(s.due-s.queued))
	}
	c.Put(t.ByKey, key, value)
}
