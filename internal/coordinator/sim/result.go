package sim

import (
	"math"
	"time"
)

// A Result is what one run cost.
type Result struct {
	Scenario, Strategy string
	Moved              int           // times that a task began to run on another worker than its last
	ColdStarts         int           // takeovers that had more than half of the state to restore
	Rounds             int           // rounds that ended with an assignment
	Aborts             int           // transactions given up
	Paused             time.Duration // summed over all tasks
	LongestPause       time.Duration
	Settled            time.Duration // from the first disturbance until the group was at rest for good
	Timeline           [][]Span      // by task
}

// A Span is a time for which one worker ran a task, counted from the first disturbance. One that was under way
// by then begins below zero, and one that never ended lasts until the largest Duration.
type Span struct {
	Worker   int
	From, To time.Duration
}

func (p *process) began(r *run) {
	h := p.history(r.task)
	if n := len(h.spans); n > 0 {
		h.spans[n-1].To = min(h.spans[n-1].To, p.now)
		if h.spans[n-1].Worker != p.number {
			p.tally.Moved++
		}
	}
	h.runner, h.spans = r, append(h.spans, Span{p.number, p.now, math.MaxInt64})
}

func (p *process) ended(r *run) {
	if h := p.history(r.task); h.runner == r {
		h.runner, h.spans[len(h.spans)-1].To = nil, p.now
	}
}

// result completes the tally of a run that was disturbed at one time and at rest by another.
func (w *world) result(disturbed, settled time.Duration) Result {
	result := w.tally
	result.Settled = settled - disturbed
	for _, task := range tasksOf(w.stages) {
		var spans []Span
		for _, span := range w.history(task).spans {
			if span.To < disturbed {
				continue
			}
			if span.From -= disturbed; span.To != math.MaxInt64 {
				span.To -= disturbed
			}
			if len(spans) > 0 {
				pause := span.From - spans[len(spans)-1].To
				result.Paused, result.LongestPause = result.Paused+pause, max(result.LongestPause, pause)
			}
			spans = append(spans, span)
		}
		result.Timeline = append(result.Timeline, spans)
	}
	return result
}
