package task

import (
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
)

// After a rescale, a record of an input may lie in another partition than that of its key's task. It was unread when
// the state moved, or its producer has not yet learned of the new partition count. Such a stray reaches its task
// through the input's handover topic. The rescale puts those there that it finds, and the tasks put those that come later.
//
// A key's strays were written before its other records, so they must be handled first, and time must wait for them.
// Each task therefore searches its partition ahead of what it handles (search.go), and publishes how far it has come.
// A record of the input itself is held until all searches have passed the moment at which it was seen, and all that
// they handed over up to then has been handled. A search waits for nothing, so no two tasks wait for each other.
//
// A search ends when it has found no stray for a while. Once all have ended, records are no longer held.
//
// The rest of the task sees one input. A record that was handed over has a negative offset.

// handedOverBase is added to an offset of a handover topic.
const handedOverBase int64 = -1 << 62

func isHandedOver(r *fetch.Record) bool { return r.Offset < 0 }

// handover is the [Feed] of an input that has a handover topic.
type handover struct {
	Feed // the input's own partition
	task *Task
	in   *input
	rule partitioner.Rule

	topic  Feed             // the task's partition of the handover topic
	at     *changelog.Input // finished work's place in that
	head   fetch.Record
	loaded int64 // see [handover.isNews]

	// held is the next of the input's own records, if it has to wait. All before seenTo were written before seenAt.
	held   *fetch.Record
	seenTo int64
	seenAt time.Time

	search search

	// A report is believed in two steps, as for [upstream].
	unplaced *Report
	promise  promise // its report is nil if there is none
	believed *Report
	wanted   time.Time // the task waits for complete to get here
	complete time.Time // every stray that was written before this moment has been handled
	mark     int64     // none is to come with an earlier mark
	allEnded bool
}

// openHandover puts a handover in front of an input's feed.
func (t *Task) openHandover(in *input, index, topicIndex int) {
	h := &handover{
		Feed: in.feed, task: t, in: in, rule: t.env.Generation.Rules[t.stage.Name],
		topic: t.env.Feeds[topicIndex], at: &t.commit.Inputs[topicIndex], wanted: t.env.Moment(), mark: Never,
	}
	if len(h.at.Watermarks) > 0 {
		h.mark = h.at.Watermarks[0]
	}
	h.at.Watermarks = nil
	if in.keepsTime {
		h.at.Watermarks = append(ownLines[int64](), h.mark)
	}
	in.feed, in.handover, t.handovers = h, h, append(t.handovers, h)
	t.commit.Require(changelog.Handover)
	h.openSearch(index)
}

func (h *handover) ownerOf(key []byte) int32 {
	if key == nil {
		return h.task.env.Partition
	}
	return h.rule.Partition(key, h.in.at.Partitions)
}

func (h *handover) isStray(r *fetch.Record) bool {
	return !isHandedOver(r) && h.ownerOf(r.Key) != h.task.env.Partition
}

// Next returns what was handed over, and only then the input's own records, strays included.
func (h *handover) Next() (*fetch.Record, error) {
	r, err := h.topic.Next()
	if err != nil {
		return nil, &FeedError{h.at.Topic, h.topic.Position(), err}
	}
	if r != nil {
		h.head = *r
		h.head.Offset += handedOverBase
		return &h.head, nil
	}
	if h.held == nil {
		if h.held, err = h.Feed.Next(); h.held == nil {
			return nil, err
		}
		if h.held.Offset >= h.seenTo {
			h.seenTo = h.Feed.Ends().High
			h.seenAt = h.task.env.Moment()
		}
	}
	if !h.mayRelease(h.held) {
		return nil, nil
	}
	r, h.held = h.held, nil
	return r, nil
}

func (h *handover) mayRelease(r *fetch.Record) bool {
	searched := r.Offset < h.search.Offset
	switch {
	case r.Offset >= h.in.end.Offset:
		return false // It would stand in the way of what is yet to be handed over.
	case !searched && !h.search.Ended:
		return false
	case !searched && h.isStray(r):
		h.resumeSearch(r.Offset)
		return false
	}
	h.want(h.seenAt)
	return h.allEnded || !h.complete.Before(h.seenAt)
}

// Position is in the input's own partition.
func (h *handover) Position() int64 {
	if h.held != nil {
		return h.held.Offset
	}
	return h.Feed.Position()
}

// Ends are those of the input's own partition, as of a moment whose strays have been handled.
func (h *handover) Ends() fetch.Ends {
	ends := h.Feed.Ends()
	if (!h.allEnded || h.lag() > 0) && h.complete.Before(ends.At) {
		ends.At = h.complete
	}
	return ends
}

// Refresh implements [Feed].
func (h *handover) Refresh(at time.Time) {
	h.want(at)
	if h.Feed.Ends().At.Before(at) {
		h.Feed.Refresh(at)
	}
	h.ask()
}

func (h *handover) want(complete time.Time) {
	if complete.After(h.wanted) {
		h.wanted = complete
	}
}

// lag is the number of offsets that wait in the handover topic.
func (h *handover) lag() int64 {
	if h == nil {
		return 0
	}
	return h.topic.Ends().Stable - h.at.Offset
}

// done reports whether all strays have been handled that were written before the task learned of the input's end.
func (h *handover) done() bool { return h == nil || !h.complete.Before(h.in.endSeen) }

// isNews reports whether a record that was handed over may have been written since the last one for which that held.
func (h *handover) isNews(r *fetch.Record) bool {
	if r.Offset-handedOverBase < h.loaded {
		return false
	}
	h.loaded = h.topic.Ends().High
	return true
}

// passMarkers lets the place in the handover topic pass what is no record. Nothing may be waiting to be handled.
func (h *handover) passMarkers() {
	if h != nil && h.topic.Position() > h.at.Offset {
		h.task.finish(h.in, h.topic.Position()+handedOverBase)
	}
}

// hear takes in what the stage's tasks have published of their searches.
func (h *handover) hear() {
	h.believe()
	latest, ends := h.task.env.Upstream.Report(h.in.Input), h.topic.Ends()
	switch {
	case h.promise.Report != nil || latest == h.believed || latest.Ended.IsZero():
	case !ends.At.Before(latest.Ended):
		h.promise, h.unplaced = promise{latest, ends.High}, nil
	case h.unplaced == nil:
		h.unplaced = latest
	case !ends.At.Before(h.unplaced.Ended):
		h.promise, h.unplaced = promise{h.unplaced, ends.High}, nil
	}
	h.believe()
	h.want(h.in.endSeen)
	h.ask()
}

// believe adopts the promise once the task has passed its place.
func (h *handover) believe() {
	r, t := h.promise.Report, h.task
	if r == nil || h.at.Offset < h.promise.offset {
		return
	}
	h.promise, h.believed, h.allEnded = promise{}, r, r.Search.Ended
	if r.Search.Complete.After(h.complete) {
		h.complete = r.Search.Complete
	}
	if !h.in.keepsTime {
		return
	}
	// Where a search has resumed the mark goes back, but not behind the time that the input has reached.
	mark := max(r.Search.Mark, h.in.time())
	if min(mark, h.in.watermark) > h.in.time() {
		t.noteMoved(h.in, r.Ended)
	}
	h.mark = mark
	t.findWatermark()
}

// followHead moves time to the mark of a record that the rescale has sorted, so that the timers which it makes due fire
// before it. Strays that are found later are never behind the mark from which the input's own records go on.
func (h *handover) followHead() {
	if mark := min(h.in.stamp.Watermark, h.in.watermark); h.in.inOrder && mark > h.mark {
		h.mark = mark
		h.task.noteMoved(h.in, h.in.seenAt)
		h.task.findWatermark()
	}
}

// ask asks for whatever would tell the task more.
func (h *handover) ask() {
	latest := h.task.env.Upstream.Report(h.in.Input)
	waits := !h.allEnded && h.complete.Before(h.wanted)
	if waits && latest.Search.Complete.Before(h.wanted) {
		h.task.env.Upstream.Ask()
	}
	news := waits || latest.Search.Ended != h.allEnded || h.in.keepsTime && latest.Search.Mark > h.mark
	if news && h.promise.Report == nil && latest != h.believed {
		h.topic.Refresh(latest.Ended)
	}
}

// awaited says what the input's next record waits for, or is empty.
func (h *handover) awaited() string {
	if h == nil || h.held == nil || h.in.atEnd() {
		return ""
	}
	return fmt.Sprintf("the stage's tasks to hand over what %s holds under its old partition count", h.in.Name)
}
