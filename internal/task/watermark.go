package task

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// Three times make up a task's event time.
//
//   - Each input has a watermark: nothing earlier will come from it, except late records.
//   - The task's watermark is the least of those. It says which timers and windows are due.
//   - The time reached follows the task's watermark, stopping at each due entry. This is what steps are told.
//
// A step that holds records back, such as a window with grace, makes its readers trail the watermark by a fixed
// amount. The sender of a re-key subtracts that amount, and so publishes the time of the records themselves. The
// reader adds it again. One number then serves the whole task, and a release can change the amount without changing
// what a stored or published watermark means.

// The two ends of event time.
const (
	Never   int64 = math.MinInt64 // no time is known yet
	Forever int64 = math.MaxInt64 // the input is complete
)

const (
	// publishEvery is the least time between two commits that only tell later stages of a new time. Every task of
	// a stage makes them, so the pause grows with their number.
	publishEvery   = 100 * time.Millisecond
	publishPerTask = 2 * time.Millisecond
)

// Stamp places a record in event time.
type Stamp struct {
	Time      int64
	Watermark int64 // how far its first partition had come; it alone decides whether the record is late
}

// ResultAt is the stamp of a record that a step has made. It is never late.
func ResultAt(at int64) Stamp { return Stamp{Time: at, Watermark: at} }

// shift moves a time, unless it is one of the two ends.
func shift(at, by int64) int64 {
	if at == Never || at == Forever {
		return at
	}
	return at + by
}

// raise moves an input's watermark forward. Its cause was written before the moment seen.
func (t *Task) raise(in *input, watermark int64, seen time.Time) {
	if watermark <= in.watermark {
		return
	}
	in.watermark = watermark
	t.noteMoved(in, seen)
	t.findWatermark()
}

func (t *Task) noteMoved(in *input, seen time.Time) {
	if len(t.lookups) > 0 && !in.Lookup && seen.After(t.movedAt) {
		t.movedAt = seen
	}
}

// time is the input's watermark, held back for what may still be handed over.
func (in *input) time() int64 {
	if in.handover != nil {
		return min(in.watermark, in.handover.mark)
	}
	return in.watermark
}

func (t *Task) findWatermark() {
	least := Forever
	for _, in := range t.inputs {
		if !in.keepsTime {
			continue
		}
		if in.LagsTime() {
			least = min(least, shift(in.watermark, -1)) // What is due at T must see an update at T.
		} else {
			least = min(least, shift(in.time(), in.Trails))
		}
	}
	t.watermark = least
	t.shownTime.Store(least)
}

// advance lets the heads of the inputs move event time before any is handled. Timers that a record makes due thus
// fire before it, whichever other keys share its partition.
func (t *Task) advance() {
	for _, in := range t.inputs {
		switch {
		case !in.keepsTime:
		case in.atEnd():
			t.advanceToEnd(in)
		case !in.loaded || !t.tablesAllow(in, in.seenAt):
		case isHandedOver(in.record):
			in.handover.followHead()
		case in.Rekey:
			t.hearSender(in)
		case in.stamp.Time != Never:
			t.raise(in, in.stamp.Time-in.Disorder.Milliseconds(), in.seenAt)
		}
	}
}

func (t *Task) advanceToEnd(in *input) {
	last := in.end.Time
	// The results of effects may still set timers, or cancel them, so time does not end before they are in.
	if t.env.Plan.Final && !t.awaitsEffects() {
		last = Forever
	}
	if last > in.watermark && t.tablesAllow(in, in.endSeen) {
		if in.handover != nil {
			in.handover.mark = last
		}
		t.raise(in, last, in.endSeen)
	}
}

// passed is the time before which a step takes no record, whatever its watermark, once the task has reached the given time.
func (t *Task) passed(h *graph.Horizon, reached int64) int64 {
	return max(t.floors[h.Index], PassedAt(h, reached))
}

// sent is the time before which the task sends nothing more through a re-key, once it has reached the given time.
func (r *rekey) sent(reached int64) int64 { return max(r.floor, shift(reached, -r.Trails)) }

// rekey is the sending end of a re-key.
type rekey struct {
	*graph.Input
	topic string
	floor int64 // what an earlier incarnation of the task has published
}

// owesTime reports whether later stages know less of event time than this task.
func (t *Task) owesTime() bool { return t.publishes && t.reached > t.finishedTime }

// timeIsDue reports whether to commit now, only to tell later stages of a new time.
func (t *Task) timeIsDue() bool {
	return t.owesTime() && (t.env.Eager || t.atEnd() || !t.now.Before(t.publishAt))
}

// publishTime asks for a commit, whose offsets carry the time.
func (t *Task) publishTime() {
	tasks := t.commit.Inputs[0].Partitions
	t.publishAt = t.now.Add(max(publishEvery, time.Duration(tasks)*publishPerTask))
	t.finish(nil, 0)
}

// openTime takes up event time from the last commit. The inputs and queues must be open.
func (t *Task) openTime() {
	last := t.env.Start
	for _, to := range t.stage.Rekeys {
		t.rekeys[to] = &rekey{Input: to, topic: t.naming().Topic(to), floor: timeIn(last.Sent, to.Name)}
		t.publishes = t.publishes || to.SendsTime()
	}
	for _, h := range t.stage.Horizons {
		t.floors = append(t.floors, timeIn(last.Passed, h.Name))
	}
	if !last.Has(changelog.Progress) && last.Watermark != nil {
		t.convertFirstRelease(*last.Watermark)
	}
	if t.reports = t.stage.ReportsProgress(); !t.reports {
		t.commit.Sent, t.commit.Busy = nil, false
		return
	}
	t.commit.Require(changelog.Progress)
	t.publishes = t.publishes || t.env.Eager
	if slices.ContainsFunc(t.inputs, func(in *input) bool { return in.keepsTime }) {
		t.findWatermark()
	}
}

// convertFirstRelease works out what the first release did not store. It passed on the sender's watermark itself,
// and not that less what its records trailed.
func (t *Task) convertFirstRelease(watermark int64) {
	for _, in := range t.inputs {
		if in.keepsTime {
			in.watermark = shift(in.watermark, -in.Trails)
		}
	}
	reached := watermark
	for _, q := range t.queues {
		if q.Results && q.due != Forever {
			reached = min(reached, q.due-1)
		}
	}
	for _, h := range t.stage.Horizons {
		if _, existed := t.env.Start.Tables[h.Name]; existed {
			t.floors[h.Index] = passedInFirstRelease(h, reached)
		}
	}
}

func passedInFirstRelease(h *graph.Horizon, reached int64) int64 {
	if h.History {
		return shift(reached, -h.Trails)
	}
	return PassedAt(h, reached)
}

// PassedAt is what a step has passed when its task has reached the given time, unless an earlier release passed more.
func PassedAt(h *graph.Horizon, reached int64) int64 { return shift(reached, -h.Trails-h.Slack) }

// WithProgress is [Task.convertFirstRelease] for a task that is not running. It takes all that was due to have fired.
func WithProgress(stage *graph.Stage, naming graph.Naming, c changelog.Commit) changelog.Commit {
	if c.Has(changelog.Progress) || c.Watermark == nil {
		return c
	}
	c.Require(changelog.Progress)
	c.Inputs, c.Passed = slices.Clone(c.Inputs), map[string]int64{}
	for _, in := range stage.Inputs {
		if at := c.Place(naming.Topic(in)); at != nil && len(at.Watermarks) > 0 {
			at.Watermarks = []int64{shift(slices.Min(at.Watermarks), -in.Trails)}
		}
	}
	for _, h := range stage.Horizons {
		if _, existed := c.Tables[h.Name]; existed {
			c.Passed[h.Name] = passedInFirstRelease(h, *c.Watermark)
		}
	}
	return c
}

// HandlersTime returns the time that had passed for a task's handlers, timers and TTL at a commit.
func HandlersTime(c changelog.Commit) int64 {
	if !c.Has(changelog.Progress) && c.Watermark != nil {
		return *c.Watermark
	}
	return timeIn(c.Passed, graph.HandlersHorizon)
}

func timeIn(times map[string]int64, name string) int64 {
	if at, known := times[name]; known {
		return at
	}
	return Never
}

// noteTime makes the present time part of the finished work. The caller holds the lock.
func (t *Task) noteTime() {
	t.finishedTime = t.reached
	for _, in := range t.inputs {
		if in.keepsTime {
			in.at.Watermarks[0] = in.watermark
		}
	}
	t.commit.Busy = t.owesResults()
}

// storeTime puts the finished work's time into its commit record. The caller holds the lock.
func (t *Task) storeTime() {
	c, reached := &t.commit, t.finishedTime
	if reached != Never {
		c.Watermark = &reached
	}
	c.Passed, c.Sent = map[string]int64{}, map[string]int64{}
	for _, h := range t.stage.Horizons {
		if at := t.passed(h, reached); at != Never {
			c.Passed[h.Name] = at
		}
	}
	for _, to := range t.rekeys {
		if at := to.sent(reached); at != Never && to.SendsTime() || to.FromView {
			c.Sent[to.Name] = at
		}
	}
}

// noteAwaitedTime is for [Task.TimeAwaits].
func (t *Task) noteAwaitedTime() {
	i := slices.IndexFunc(t.inputs, func(in *input) bool { return in.keepsTime && in.time() == Never })
	if i < 0 {
		t.awaitedTime.Store(nil)
	} else {
		t.awaitedTime.Store(t.inputs[i].Input)
	}
}

// TimeAwaits names an input partition from which no event time has come yet, if the task has none for that reason.
// It may be called at any time.
func (t *Task) TimeAwaits() string {
	in := t.awaitedTime.Load()
	switch {
	case in == nil || t.shownTime.Load() != Never:
		return ""
	case in.Rekey:
		return fmt.Sprintf("task %s/%d", in.Writers[0].Name, t.env.Upstream.Report(in).Slowest)
	}
	return fmt.Sprintf("%s[%d]", in.Name, t.env.Partition)
}
