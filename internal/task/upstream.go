package task

import (
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

const (
	// maxPromises bounds the reports that wait for a task with a backlog to get to their place.
	maxPromises = 64
	// maxHeard is the most senders whose times a task follows one by one. Every reader of a re-key holds such a list,
	// so beyond this it goes by reports alone.
	maxHeard = 512
)

// Report is what a worker has found out about the tasks that write to an input. Its moments are on that worker's own clock.
type Report struct {
	// Began and Ended are before and after the look. All that the report speaks of was in the input when it ended.
	Began, Ended time.Time
	// Complete is a moment before which all that was written to the job's inputs has had its effect on this one.
	Complete time.Time

	// For a re-key: the number of sending tasks, the least of their times, and the task that has it.
	Senders int32
	Time    int64
	Slowest int32
	// Search is for an input that has a handover topic.
	Search SearchReport
}

// SearchReport says how far the tasks of a rescaled stage have looked through an input for strays.
type SearchReport struct {
	Complete time.Time // every stray that was written before this moment has been handed over
	Mark     int64     // none that is yet to be handed over has an earlier mark
	Ended    bool      // no task looks any more
}

// Upstream tells tasks how far earlier stages have come. It is safe for concurrent use.
type Upstream interface {
	// Report returns the latest report on an input that has writers. Before the first, its moments are zero.
	Report(*graph.Input) *Report
	// Ask asks for new reports soon, and for the task to be stepped when they have come.
	Ask()
}

// upstream is what a task has heard of one input's writers.
//
// A report says how far the writers have come, but some of their records may still be unread in this task's
// partition. So it is believed in two steps. First it waits for an end offset that was read after the report was
// made, since all those records lie before that offset. Then it is a promise, which comes true when the task gets there.
type upstream struct {
	latest   *Report
	unplaced *Report // waits for an end
	placed   *Report // the last that became a promise
	promises []promise
	senders  []int64 // their times, from the records that they sent; empty if there are too many
}

type promise struct {
	*Report
	offset int64
}

// hearUpstream takes in the latest report, and adopts those whose place the task has passed.
func (t *Task) hearUpstream(in *input) {
	u := in.upstream
	u.latest = t.env.Upstream.Report(in.Input)
	if !in.ends.At.Before(u.latest.Ended) {
		u.place(u.latest, in.ends.High)
	} else if u.unplaced != nil && !in.ends.At.Before(u.unplaced.Ended) {
		u.place(u.unplaced, in.ends.High)
	}
	if u.unplaced == nil && u.placed != u.latest {
		u.unplaced = u.latest
	}
	if u.unplaced != nil && in.keepsTime && in.Rekey && u.latest.Time > in.watermark {
		in.feed.Refresh(u.latest.Ended)
	}
	// Completeness does not wait for tables as time does, or two inputs that fill tables could wait for each other.
	kept := 0
	for ; kept < len(u.promises) && in.at.Offset >= u.promises[kept].offset; kept++ {
		if r := u.promises[kept]; r.Complete.After(in.completeAt) {
			in.completeAt = r.Complete
		}
	}
	for _, r := range u.promises[:kept] {
		if in.keepsTime && in.Rekey && r.Time > in.watermark {
			if !t.tablesAllow(in, r.Ended) {
				return
			}
			t.raise(in, r.Time, r.Ended)
		}
		u.promises = u.promises[1:]
	}
}

func (u *upstream) place(r *Report, offset int64) {
	if r == u.placed {
		return
	}
	u.placed, u.unplaced = r, nil
	// The first promise is never replaced, or a task that is always a little behind would never reach it.
	last := len(u.promises) - 1
	if last > 0 && (u.promises[last].offset == offset || len(u.promises) == maxPromises) {
		u.promises = u.promises[:last]
	}
	u.promises = append(u.promises, promise{r, offset})
}

// sendersKnown reports whether the sending tasks were counted after the head had been written. A stage that has just
// gained partitions has senders that hold time back, and of which no record tells.
func (in *input) sendersKnown() bool {
	return !in.keepsTime || !in.Rekey || !in.upstream.latest.Began.Before(in.seenAt)
}

// hearSender takes in the time that the head's sender had when it sent it. So time moves within a backlog, and on
// a single path timers fire between the same two records in every run.
func (t *Task) hearSender(in *input) {
	u, head := in.upstream, &in.envelope
	if !head.timed || !in.sendersKnown() || u.latest.Senders > maxHeard {
		return
	}
	for len(u.senders) < int(u.latest.Senders) {
		u.senders = append(u.senders, Never)
	}
	if int(head.sender) >= len(u.senders) || head.senderTime <= u.senders[head.sender] {
		return
	}
	wasSlowest := u.senders[head.sender] <= in.watermark
	u.senders[head.sender] = head.senderTime
	if wasSlowest {
		t.raise(in, slices.Min(u.senders), in.seenAt)
	}
}
