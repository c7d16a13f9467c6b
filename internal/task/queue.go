package task

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/btree"
	"golang.org/x/sys/cpu"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/state"
)

// TimeSize is the length of an encoded time.
const TimeSize = 8

// AppendTime appends a time in a form that sorts as times do.
func AppendTime(dst []byte, at int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(at)^1<<63)
}

// ReadTime undoes AppendTime.
func ReadTime(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// headSize is how many of a queue's earliest keys are held in memory.
const headSize = 256

// queue finds a Queue's earliest entry without a scan for each.
//
// head holds every key below bound, and perhaps some that were since deleted or undone: the table has the last word.
// Scans start at bound, so they never walk again over the tombstones of what has fired.
type queue struct {
	*graph.Queue
	table *state.Table
	fire  Fire
	head  *btree.BTreeG[string]
	bound string
	whole bool  // head holds every key
	due   int64 // no entry is due earlier; Forever if there is none

	failed   []byte // the entry that last failed to fire
	failures int    // how often it has

	_ cpu.CacheLinePad // Another task's, which another core writes, may lie next to it.
}

func (q *queue) note(key []byte) {
	q.due = min(q.due, ReadTime(key)+q.Delay)
	if !q.whole && string(key) >= q.bound {
		return
	}
	q.head.ReplaceOrInsert(string(key))
	if q.head.Len() > 2*headSize {
		q.bound, _ = q.head.DeleteMax()
		q.whole = false
	}
}

// first returns the earliest entry, or a nil key, and makes due exact. It must be called between calls.
func (q *queue) first() (key, value []byte, err error) {
	for {
		least, ok := q.head.Min()
		if !ok && q.whole {
			q.due = Forever
			return nil, nil, nil
		} else if !ok {
			if err := q.refill(); err != nil {
				return nil, nil, err
			}
			continue
		}
		key = []byte(least)
		value, found, err := q.table.Get(key)
		if err != nil || found {
			q.due = ReadTime(key) + q.Delay
			return key, value, err
		}
		q.head.DeleteMin()
	}
}

func (q *queue) refill() error {
	q.whole = true
	return q.table.Scan([]byte(q.bound), nil, func(key, _ []byte) bool {
		if q.head.Len() == headSize {
			q.bound, q.whole = string(key), false
		} else {
			q.head.ReplaceOrInsert(string(key))
		}
		return q.whole
	})
}

func (c *Call) queueKey(at int64, key []byte) []byte {
	c.scratch = append(AppendTime(c.scratch[:0], at), key...)
	return c.scratch
}

// Enqueue puts an entry into a queue, in place of any with the same time and key.
func (c *Call) Enqueue(q *graph.Queue, at int64, key, value []byte) {
	full := c.queueKey(at, key)
	if table := c.table(q.Table); table != nil && c.fits(q.Table, full, value) {
		table.Put(full, value)
		c.task.queues[q.Slot].note(full)
	}
}

// Postpone queues the firing entry's key again, for a later time. It then does not count as fired.
func (c *Call) Postpone(at int64, key []byte) {
	c.Enqueue(c.firing, at, key, nil)
	c.counts.Fired, c.span = 0, nil // A span that is never ended is never sent.
}

// Requeue changes the value of an entry that is known to be in the queue.
func (c *Call) Requeue(q *graph.Queue, at int64, key, value []byte) {
	c.Put(q.Table, c.queueKey(at, key), value)
}

// Queued reads an entry of a queue.
func (c *Call) Queued(q *graph.Queue, at int64, key []byte) ([]byte, bool) {
	return c.Get(q.Table, c.queueKey(at, key))
}

// Dequeue removes an entry, which will then not fire.
func (c *Call) Dequeue(q *graph.Queue, at int64, key []byte) { c.Delete(q.Table, c.queueKey(at, key)) }

// singleStepsAfterFailure is for how many calls [Call.Singly] is true.
const singleStepsAfterFailure = 256

// Singly reports whether the entry of an urgent queue should do only one item of its work. A call that did many has
// failed and was undone, and this finds the one that is to blame.
func (c *Call) Singly() bool { return c.task.singleSteps > 0 }

// urgentQueue returns a queue that seems to hold an entry that goes before everything else, or nil.
func (t *Task) urgentQueue() *queue {
	for _, q := range t.queues {
		if q.Urgent && q.due != Forever {
			return q
		}
	}
	return nil
}

// recordsPerPage is how many records a task may handle between two entries of paged queues.
const recordsPerPage = 256

// putOffQueue returns a deferred queue that seems to hold an entry that is due, or else a paged one, or nil.
func (t *Task) putOffQueue() (paged *queue) {
	for _, q := range t.queues {
		switch {
		case q.due == Forever:
		case q.Deferred && (q.due <= t.now.UnixMilli() || t.atEnd()):
			return q
		case q.Paged && (paged == nil || q.due < paged.due):
			paged = q
		}
	}
	return paged
}

// owesResults reports whether some results of what the task has read seem to be still to come.
func (t *Task) owesResults() bool {
	return slices.ContainsFunc(t.queues, func(q *queue) bool { return q.Owes() && q.due != Forever })
}

// dueQueue returns the queue whose entry seems to be due first on one of the two clocks, or nil.
func (t *Task) dueQueue(wall bool, now int64) (first *queue) {
	for _, q := range t.queues {
		if q.Wall != wall || !q.IsTimer() || q.due > now || q.due == Forever {
			continue
		}
		if first == nil || q.due < first.due || q.due == first.due && q.Results && !first.Results {
			first = q
		}
	}
	return first
}

// reach moves the task's time to an entry that is about to fire, and returns the stamp of its call.
func (t *Task) reach(q *queue, at int64) Stamp {
	switch {
	case q.Wall, !q.IsTimer():
		return ResultAt(t.call.Watermark())
	case q.Results:
		t.reached = max(t.reached, q.due-1) // More results may be due at the same time.
	default:
		t.reached = max(t.reached, q.due)
	}
	return ResultAt(at)
}

// fire runs one call for the queue's earliest entry, unless that turns out to be due later than it seemed.
func (t *Task) fire(ctx context.Context, q *queue) error {
	seemed := q.due
	full, value, err := q.first()
	if err != nil || q.due != seemed {
		return err
	}
	value = bytes.Clone(value)
	at, key := ReadTime(full), full[TimeSize:]
	if !bytes.Equal(full, q.failed) {
		q.failures = 0
	}
	ctx = calls.AfterFailures(ctx, q.failures)
	t.call.begin(ctx, t.reach(q, at))
	if t.tracer != nil {
		ctx = t.traceQueue(ctx, q)
	}
	run := func(discard bool) error {
		q.table.Delete(full)
		return t.invokeFor(q.Table, func() error { return q.fire(ctx, at, key, value, discard) })
	}
	t.call.firing = q.Queue
	if q.IsTimer() {
		t.call.counts.Fired++
	} else if q.Paged {
		t.untilPage = recordsPerPage
	}
	if err := run(false); err != nil {
		q.failed = full
		q.failures++
		err = calls.UnlessExhausted(err, q.failures, 0)
		if q.ForView {
			err = neverSetAside(err)
		}
		if q.Urgent && t.singleSteps == 0 && failure.KindOf(err) <= failure.Rejected {
			t.call.undo()
			t.call.failSpan(err)
			t.call.endSpan(Undone)
			t.singleSteps, q.failed = singleStepsAfterFailure, nil
			return nil
		}
		failedAt := at
		if !q.IsTimer() {
			failedAt = t.call.Time()
		}
		place := fmt.Sprintf("%s, for key %.64q at %s", q.Owner, key, formatTime(failedAt))
		setAside, stop := t.undoFailed(ctx, err, place)
		if !setAside {
			return stop
		}
		letter := deadletter.Letter{Timer: q.Name, Timestamp: failedAt}
		if err := t.deadLetter(letter, &Output{Key: key, Value: value}, err); err != nil {
			return err
		}
		if err := run(true); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
	}
	t.finish(nil, 0)
	q.failed = nil
	if q.Urgent {
		t.singleSteps = max(0, t.singleSteps-1)
	}
	if least, _ := q.head.Min(); least == string(full) {
		if _, again, _ := q.table.Get(full); !again {
			q.head.DeleteMin()
		}
	}
	return nil
}
