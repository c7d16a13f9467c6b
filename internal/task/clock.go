package task

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// forwardEvery is the least time between two watermarks to a later stage. Each costs a record per partition,
	// so the pause grows with their number.
	forwardEvery        = 100 * time.Millisecond
	forwardPerPartition = 5 * time.Millisecond

	// tickEvery is how often a task that has no input looks at the clocks, while something depends on them.
	tickEvery = 50 * time.Millisecond

	// A busy task looks at the clocks about every lookEvery, and after maxStride steps at the latest.
	lookEvery = 5 * time.Millisecond
	maxStride = 256

	// backlogFrom is the lag, in offsets, from which a task's outputs are late anyway.
	backlogFrom = 4096
)

// raise moves one of an input's marks forward, and the task's watermark to the least mark of its inputs.
func (t *Task) raise(in *input, sender int32, mark int64) {
	if int(sender) < len(in.at.Marks) && mark <= in.at.Marks[sender] {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.halted {
		return // The record behind this mark may come after one that was not accepted.
	}
	for int(sender) >= len(in.at.Marks) {
		in.at.Marks = append(in.at.Marks, Never) // The sending stage has gained partitions.
	}
	in.at.Marks[sender] = mark
	in.mark = slices.Min(in.at.Marks)
	least := in.mark
	for _, other := range t.inputs {
		if other.keepsTime() {
			least = min(least, other.mark)
		}
	}
	t.watermark = max(t.watermark, least)
}

// TimeAwaits names an input partition from which no event time has come yet, if the task has none for that reason.
// It may be called at any time.
func (t *Task) TimeAwaits() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.inputs {
		switch sender := slices.Index(in.at.Marks, Never); {
		case sender < 0 || t.watermark != Never:
		case in.Rekey:
			return fmt.Sprintf("task %s/%d", in.Writers[0].Name, sender)
		default:
			return fmt.Sprintf("%s[%d]", in.at.Topic, t.env.Partition)
		}
	}
	return ""
}

func (in *input) keepsTime() bool { return len(in.at.Marks) > 0 }

// advance lets the heads of the inputs move event time before any is handled. Timers that a record makes due thus
// fire before it, whichever other keys share its partition.
func (t *Task) advance() {
	for _, in := range t.inputs {
		switch {
		case !in.keepsTime() || in.Rekey:
		case in.atEnd():
			if t.env.Plan.Final {
				t.raise(in, 0, Forever)
			}
		case in.loaded && in.time != Never:
			t.raise(in, 0, in.time-in.Disorder.Milliseconds())
		}
	}
}

// look reads the wall clock and the inputs' ends.
func (t *Task) look() {
	now := t.env.Now()
	if now.Sub(t.now) < lookEvery {
		t.stride = min(2*t.stride, maxStride)
	} else {
		t.stride = max(t.stride/2, 1)
	}
	t.now, t.untilLook = now, t.stride
	wall, behind := Forever, false
	for _, in := range t.inputs {
		in.observe(now)
		wall = min(wall, in.handledTo)
		behind = behind || min(in.ends.Stable, in.end)-in.at.Offset > backlogFrom
		if t.env.Idle && in.keepsTime() && in.IdleAfter > 0 && in.at.Offset >= in.ends.High && in.ends.At.Sub(in.activeAt) >= in.IdleAfter {
			t.raise(in, 0, in.ends.At.Add(-in.IdleAfter-in.Disorder).UnixMilli())
		}
	}
	t.wallClock = max(t.wallClock, wall)
	if t.behind.Swap(behind) && !behind {
		t.env.Finished(0)
	}
}

// observe works out the wall-clock time up to which all of the input has been handled.
func (in *input) observe(now time.Time) {
	in.ends = in.feed.Ends()
	if in.at.Offset != in.lastSeen {
		in.lastSeen, in.activeAt = in.at.Offset, now
	}
	if at := in.probe.CaughtUp(in.at.Offset, in.ends); !at.IsZero() {
		in.handledTo = min(at.UnixMilli(), in.endAt)
	}
	if in.atEnd() {
		in.handledTo = in.endAt
	}
}

// owesWatermark reports whether later stages know less of event time than this task.
func (t *Task) owesWatermark() bool { return len(t.timedRekeys) > 0 && t.watermark > t.forwarded }

// forward sends the watermark to every partition of each later stage that keeps time. No timer may be due, since
// what it emits must arrive first.
func (t *Task) forward(ctx context.Context) error {
	c := &t.call
	c.begin(ctx, t.watermark, t.watermark)
	value := envelope{kind: envelopeWatermark, time: t.watermark, sender: t.env.Partition}.append(nil)
	for _, name := range t.timedRekeys {
		if topic := c.topic(name); topic != nil {
			for p := range topic.Partitions.Load() {
				c.send(name, &Output{Value: value, Timestamp: Never, Partition: p})
			}
		}
	}
	if c.err != nil {
		_, err := t.judge(ctx, Judge(max(VerdictOf(c.err), Passing), c.err), "sending the watermark")
		return err
	}
	t.forwardAt = t.now.Add(max(forwardEvery, time.Duration(len(c.out.items))*forwardPerPartition))
	t.sending = t.watermark
	t.finish(nil, 0)
	return nil
}

// nextTick is when Step may find something to do although no input arrives, or zero.
func (t *Task) nextTick() (at time.Time) {
	consider := func(when time.Time) {
		if at.IsZero() || when.Before(at) {
			at = when
		}
	}
	if t.owesWatermark() {
		consider(t.forwardAt)
	}
	soon := t.now.Add(tickEvery)
	for _, q := range t.queues {
		if due := time.UnixMilli(q.due); q.Wall && q.due != Forever && due.After(soon) {
			consider(due)
		} else if q.Wall && q.due != Forever {
			consider(soon)
		}
	}
	for _, in := range t.inputs {
		if t.env.Idle && in.keepsTime() && in.IdleAfter > 0 {
			consider(t.now.Add(max(in.IdleAfter/4, tickEvery)))
		}
	}
	return at
}
