package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/progress"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/txn"
)

// untilEnd runs a job until its end. The ends of the user's topics are read at the start, and those of a topic that the
// job writes once the stages that write it have finished. A stage has finished when one round finds all its tasks done.
//
// Its methods do nothing on nil, which is a job that runs for ever.
type untilEnd struct {
	layout  func() *layout.Layout
	group   *txn.Group
	trouble *failure.Log
	began   time.Time
	wake    chan struct{}

	mu      sync.Mutex
	ends    map[string][]int64
	times   map[string]int64 // of the re-keys among them
	changed chan struct{}    // closed, and replaced, when ends are added
	stages  map[string]bool  // those that have finished
}

func newUntilEnd(current func() *layout.Layout, group *txn.Group, trouble *failure.Log) *untilEnd {
	return &untilEnd{
		layout: current, group: group, trouble: trouble, began: time.Now(), wake: make(chan struct{}, 1),
		ends: map[string][]int64{}, times: map[string]int64{}, changed: make(chan struct{}), stages: map[string]bool{},
	}
}

func (e *untilEnd) run(ctx context.Context) error {
	for e != nil {
		select {
		case <-ctx.Done():
			return nil
		case <-e.wake:
			if err := e.readEnds(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// layoutChanged has the ends read of any topic that a pattern has found since the start.
func (e *untilEnd) layoutChanged() {
	if e != nil {
		loop.Signal(e.wake)
	}
}

// readable lists inputs whose ends are not known yet, and can be. A table's end is read after those of the records
// that look it up, so that it covers every update that was written before them.
func (e *untilEnd) readable() (counts map[string]int32, rekeys []*graph.Input) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.layout()
	unknown := func(in *graph.Input) bool { return e.ends[l.Job.Naming().Topic(in)] == nil }
	events, tables := map[string]int32{}, map[string]int32{}
	for _, stage := range l.Stages {
		eventsUnknown := slices.ContainsFunc(stage.Spec.Inputs, func(in *graph.Input) bool { return !in.Lookup && unknown(in) })
		for i, topic := range stage.Inputs {
			switch {
			case e.ends[topic.Name] != nil:
			case i >= len(stage.Spec.Inputs):
				events[topic.Name] = topic.Partitions
			case slices.ContainsFunc(stage.Spec.Inputs[i].Writers, func(s *graph.Stage) bool { return !e.stages[s.Name] }):
			case stage.Spec.Inputs[i].Rekey:
				events[topic.Name] = topic.Partitions
				rekeys = append(rekeys, stage.Spec.Inputs[i])
			case len(stage.Spec.Inputs[i].Fills) == 0:
				events[topic.Name] = topic.Partitions
			case !stage.Spec.Inputs[i].Lookup || !eventsUnknown:
				tables[topic.Name] = topic.Partitions
			}
		}
	}
	if len(events) > 0 {
		return events, rekeys
	}
	return tables, nil
}

func (e *untilEnd) readEnds(ctx context.Context) error {
	for {
		counts, rekeys := e.readable()
		if len(counts) == 0 {
			return nil
		}
		naming, times := e.layout().Job.Naming(), map[string]int64{}
		ends, err := failure.RetryUntilFatal(ctx, e.trouble.Setbacks("cannot read the ends of the inputs; retrying"), func() (_ map[string][]int64, err error) {
			for _, in := range rekeys {
				if !in.SendsTime() {
					continue
				}
				cluster, senders := &progress.Kafka{Group: e.group}, e.layout().Stages[in.Writers[0].Name].Spec
				if times[naming.Topic(in)], err = progress.FinalTime(ctx, cluster, naming, in, senders); err != nil {
					return nil, err
				}
			}
			return topics.ConfirmedEnds(ctx, e.group.Client, counts)
		})
		if err != nil {
			return err
		}
		e.learn(ends, times)
	}
}

func (e *untilEnd) learn(ends map[string][]int64, times map[string]int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.Copy(e.ends, ends)
	maps.Copy(e.times, times)
	close(e.changed)
	e.changed = make(chan struct{})
}

// limit tells a task the ends that are known, and returns a channel that is closed when there are more.
func (e *untilEnd) limit(a *active) <-chan struct{} {
	if e == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, in := range a.commits.Committed() {
		ends, known := e.ends[in.Topic]
		if !known && i < len(a.stage.Inputs) {
			continue
		}
		// A partition or a redrive topic that has appeared since the start ends at once.
		end := task.End{At: e.began, Time: task.Never}
		if int(a.id.Partition) < len(ends) {
			end.Offset = ends[a.id.Partition]
		}
		if at, sent := e.times[in.Topic]; sent {
			end.Time = at
		}
		a.task.SetEnd(i, end)
	}
	return e.changed
}

// observe takes in a view, and reports whether the whole job has finished.
func (e *untilEnd) observe(view *coordinator.View) bool {
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, stage := range view.Done {
		if !e.stages[stage] {
			e.stages[stage] = true
			loop.Signal(e.wake)
		}
	}
	return !slices.ContainsFunc(e.layout().Job.Plan.Stages, func(s *graph.Stage) bool { return !e.stages[s.Name] })
}

func (e *untilEnd) finished(stage string) bool {
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stages[stage]
}
