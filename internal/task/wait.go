package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// SetEnd makes an input stop.
func (t *Task) SetEnd(input int, end End) {
	if input >= len(t.inputs) {
		return // A handover topic ends with its input.
	}
	if in := t.inputs[input]; in.end != end {
		in.end, in.endSeen = end, t.env.Moment()
	}
}

func (t *Task) atEnd() bool {
	return !slices.ContainsFunc(t.inputs, func(in *input) bool { return !t.atRest(in) })
}

// Done reports, after Step has returned false, whether the task has reached its ends and has nothing left to do.
// Its finished work may still await a commit.
func (t *Task) Done() bool { return t.atEnd() && !t.Retrying() && !t.awaitsEffects() }

// Wait says, after Step has returned false, when to call it again at the latest (zero is never), and what holds
// the task up, unless it has simply handled all that there is.
func (t *Task) Wait() (until time.Time, reason string) {
	until, reason = t.waitInTurn()
	for _, h := range t.handovers {
		until = earlier(until, h.nextSearchTick())
	}
	if t.slow != nil {
		callsAt, callsReason := t.slow.wait(t.env.Partition)
		until, reason = earlier(until, callsAt), cmp.Or(reason, callsReason)
	}
	if reason == "" && t.awaitsEffects() && t.atEnd() {
		reason = "the results of its effects"
	}
	return until, reason
}

// PausedUntil is the first moment for which a retry or a rate limit waits, or zero. Call it after Step has returned false.
func (t *Task) PausedUntil() (until time.Time) {
	if t.slow != nil {
		until, _ = t.slow.wait(t.env.Partition)
	}
	if t.pausing() {
		return earlier(until, t.retryAt)
	}
	return until
}

func (t *Task) waitInTurn() (until time.Time, reason string) {
	if t.pausing() {
		return t.retryAt, "retrying: " + t.retryCause.Error()
	}
	if t.blocker.input != nil {
		reason = t.blocker.describe(t.env.Partition)
	}
	for _, in := range t.inputs {
		if t.blocker.input != nil && t.blocker.input != in {
			continue
		}
		reason = cmp.Or(in.handover.awaited(), reason)
		if !in.atEnd() && in.at.Offset >= in.ends.Stable && in.ends.Stable < in.ends.High {
			reason = fmt.Sprintf("an open transaction at offset %d of %s[%d]", in.ends.Stable, in.at.Topic, t.env.Partition)
		}
	}
	return t.nextTick(), reason
}
