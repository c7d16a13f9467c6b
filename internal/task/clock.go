package task

import (
	"time"
)

const (
	// tickEvery is how often a task that has no input looks at the clocks, while something depends on them.
	tickEvery = 50 * time.Millisecond

	// A busy task looks at the clocks about every lookEvery, and after maxStride steps at the latest.
	lookEvery = 5 * time.Millisecond
	maxStride = 256

	// backlogFrom is the lag, in offsets, from which a task's outputs are late anyway.
	backlogFrom = 4096
)

// look reads the wall clock, the inputs' ends and what earlier stages have reported.
func (t *Task) look() {
	now := t.env.Now()
	if now.Sub(t.now) < lookEvery {
		t.stride = min(2*t.stride, maxStride)
	} else {
		t.stride = max(t.stride/2, 1)
	}
	t.now, t.untilLook = now, t.stride
	t.groupKnown = false
	// Tables come first, since the others' time waits for them.
	for _, in := range t.lookups {
		t.observe(in)
	}
	wall, behind := Forever, false
	for _, in := range t.inputs {
		if !in.fillsLookup() {
			t.observe(in)
		}
		wall = min(wall, in.handledTo())
		lag := min(in.ends.Stable, in.end.Offset) - in.at.Offset + in.handover.lag()
		behind = behind || lag > backlogFrom
		t.followWallClockIfIdle(in)
	}
	t.wallClock = max(t.wallClock, wall)
	if t.stage.Timed {
		t.noteAwaitedTime()
	}
	// The commits of a task that is behind may be put off. But an effect cannot start before its commit.
	behind = behind && !t.awaitsEffects()
	if wasBehind := t.behind.Swap(behind); wasBehind && !behind {
		t.env.Finished(0)
	}
}

// observe works out up to which moment all of the input has been handled.
func (t *Task) observe(in *input) {
	if in.handover != nil {
		in.handover.hear()
	}
	in.ends = in.feed.Ends()
	if in.at.Offset != in.lastSeen {
		in.lastSeen, in.activeAt = in.at.Offset, t.now
	}
	if in.upstream != nil {
		t.hearUpstream(in)
	} else {
		in.completeAt = in.probe.CaughtUp(in.at.Offset, in.ends)
	}
}

// handledTo is the wall-clock time up to which all of the input has been handled.
func (in *input) handledTo() int64 {
	switch {
	case in.atEnd():
		return in.end.At.UnixMilli()
	case in.completeAt.IsZero():
		return Never
	case in.end.Offset != Forever:
		return min(in.completeAt.UnixMilli(), in.end.At.UnixMilli())
	}
	return in.completeAt.UnixMilli()
}

func (t *Task) mayIdle(in *input) bool { return !t.env.UntilEnd && in.keepsTime && in.IdleAfter > 0 }

func (t *Task) followWallClockIfIdle(in *input) {
	if !t.mayIdle(in) || in.at.Offset < in.ends.High {
		return
	}
	quietUntil := in.ends.At
	for _, table := range t.lookups {
		if table.completeAt.Before(quietUntil) {
			quietUntil = table.completeAt
		}
	}
	if quietUntil.Sub(in.activeAt) >= in.IdleAfter {
		t.raise(in, quietUntil.Add(-in.IdleAfter-in.Disorder).UnixMilli(), quietUntil)
	}
}

// nextTick is when Step may find something to do although no input arrives, or zero.
func (t *Task) nextTick() (at time.Time) {
	consider := func(when time.Time) {
		if at.IsZero() || when.Before(at) {
			at = when
		}
	}
	if t.owesTime() {
		consider(t.publishAt)
	}
	soon := t.now.Add(tickEvery)
	for _, q := range t.queues {
		switch due := time.UnixMilli(q.due); {
		case q.due == Forever:
		case q.Deferred, q.Wall && due.After(soon):
			consider(due)
		case q.Wall:
			consider(soon)
		}
	}
	for _, in := range t.inputs {
		if t.mayIdle(in) {
			consider(t.now.Add(max(in.IdleAfter/4, tickEvery)))
		}
	}
	return at
}

// earlier returns the earlier of two times, of which zero is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
