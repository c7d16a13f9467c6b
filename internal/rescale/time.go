package rescale

import (
	"maps"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// markOf returns the event time of a task's place in an input.
func markOf(at *changelog.Input) int64 {
	if at == nil || len(at.Watermarks) == 0 {
		return task.Never
	}
	return slices.Min(at.Watermarks)
}

func (t *oldTask) markIn(topic string) int64 { return markOf(t.last.Place(topic)) }

// timeIn returns how far a task had come in an input, which a handover may have held back.
func (s *stage) timeIn(t *oldTask, in *graph.Input) int64 {
	mark := t.markIn(s.from.Topic(in))
	if handover := t.last.Place(s.from.Handover(in)); handover != nil {
		return min(mark, markOf(handover))
	}
	return mark
}

// leastTimeIn returns the time from which a new task goes on in an input, as [changelog.Input.Watermarks].
func (s *stage) leastTimeIn(in *graph.Input, sources []*oldTask) []int64 {
	if !in.KeepsTime() {
		return nil
	}
	least := task.Forever
	for _, t := range sources {
		least = min(least, s.timeIn(t, in))
	}
	return []int64{least}
}

// markAfterHandover returns the mark from which a partition's own records go on.
func (s *stage) markAfterHandover(in *graph.Input, partition int32) int64 {
	mark := task.Never
	for p := partition % s.classes(); p < s.count; p += s.classes() {
		mark = max(mark, s.handedOver[in][p].mark)
	}
	for _, t := range s.sourcesOf(partition) {
		mark = max(mark, t.markIn(in.Name))
	}
	return mark
}

// warnOfSkew says so if a partition's mark jumps by more than its records are expected to be out of order.
func (s *stage) warnOfSkew(in *graph.Input) {
	var most int64
	for p, done := range s.handedOver[in] {
		if after := s.markAfterHandover(in, int32(p)); done.mark != task.Never && after != task.Forever {
			most = max(most, after-done.mark)
		}
	}
	if most > max(in.Disorder, time.Second).Milliseconds() {
		s.move.warn("the partitions of %s were up to %d s apart in event time, and go on from the furthest: the next records of one that lags may be late",
			in.Name, most/1000)
	}
}

// floorOf returns what keeps a re-key's later records from reopening what one of the sources has closed, or nil.
func (s *stage) floorOf(in *graph.Input, partition int32) *changelog.Floor {
	sources := s.sourcesOf(partition)
	floor := changelog.Floor{Mark: task.Never, From: s.rekeyed[in][partition].Load()}
	for _, t := range sources {
		at := t.last.Place(s.from.Topic(in))
		if floor.Mark = max(floor.Mark, markOf(at)); at != nil && at.Floor != nil {
			floor.Mark = max(floor.Mark, at.Floor.Mark)
		}
	}
	if least := s.leastTimeIn(in, sources); least == nil || floor.Mark <= least[0] {
		return nil
	}
	return &floor
}

// mergeTimes gives a commit the least of its sources' times.
func (s *stage) mergeTimes(c *changelog.Commit, sources []*oldTask) {
	c.Watermark, c.Passed, c.Sent = sources[0].last.Watermark, maps.Clone(sources[0].last.Passed), maps.Clone(sources[0].last.Sent)
	for _, t := range sources[1:] {
		if at := t.last.Watermark; at == nil || c.Watermark != nil && *at < *c.Watermark {
			c.Watermark = at
		}
		keepLeast(c.Passed, t.last.Passed)
		keepLeast(c.Sent, t.last.Sent)
	}
	// A release that raised a step's slack has left it further than its time implies. No mark would keep that closed.
	for _, h := range s.Horizons {
		for _, t := range sources {
			passed, known := t.last.Passed[h.Name]
			if !known || t.last.Watermark == nil || passed <= task.PassedAt(h, *t.last.Watermark) {
				continue
			}
			if c.Passed == nil {
				c.Passed = map[string]int64{}
			}
			if least, known := c.Passed[h.Name]; !known || passed > least {
				c.Passed[h.Name] = passed
			}
		}
	}
}

// keepLeast goes by a missing time being the least of all.
func keepLeast(times, others map[string]int64) {
	for name, at := range times {
		if other, known := others[name]; known {
			times[name] = min(at, other)
		} else {
			delete(times, name)
		}
	}
}
