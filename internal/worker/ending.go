package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/coordinator"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// ending runs a job until its end. The ends of the user's topics are read at the start, and those of a topic that the
// job writes once the stages that write it have finished. A stage has finished when one round finds all its tasks done.
//
// Its methods do nothing on nil, which is a job that runs for ever.
type ending struct {
	*worker
	began time.Time
	wake  chan struct{}

	mu      sync.Mutex
	ends    kadm.ListedOffsets
	changed chan struct{} // closed, and replaced, when ends are added
	stages  map[string]bool
}

func newEnding(ctx context.Context, w *worker) (*ending, error) {
	e := &ending{worker: w, began: time.Now(), wake: make(chan struct{}, 1), ends: kadm.ListedOffsets{}, changed: make(chan struct{}), stages: map[string]bool{}}
	return e, e.readEnds(ctx)
}

func (e *ending) run(ctx context.Context) error {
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

// readable lists the inputs whose ends are not known yet, and can be.
func (e *ending) readable() (topics []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, stage := range e.layout.Load().stages {
		for i, in := range stage.inputs {
			written := i < len(stage.Inputs) && slices.ContainsFunc(stage.Inputs[i].Writers, func(s *task.Stage) bool { return !e.stages[s.Name] })
			if e.ends[in.Name] == nil && !written {
				topics = append(topics, in.Name)
			}
		}
	}
	return topics
}

func (e *ending) readEnds(ctx context.Context) error {
	topics := e.readable()
	if len(topics) == 0 {
		return nil
	}
	ends, err := persist(ctx, e.trouble.about("cannot read the ends of the inputs; retrying"), func() (kadm.ListedOffsets, error) {
		ends, err := kadm.NewClient(e.client).ListEndOffsets(ctx, topics...)
		if err == nil {
			err = ends.Error()
		}
		for _, topic := range topics {
			if err == nil && len(ends[topic]) < int(e.layout.Load().Topics[topic].Partitions) {
				err = fmt.Errorf("some partitions of %s have no end yet", topic)
			}
		}
		return ends, err
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	for topic, partitions := range ends {
		e.ends[topic] = partitions
	}
	close(e.changed)
	e.changed = make(chan struct{})
	return err
}

// limit tells a task the ends that are known, and returns a channel that is closed when there are more.
func (e *ending) limit(a *active) <-chan struct{} {
	if e == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, in := range *a.committed.Load() {
		// A partition or a redrive topic that has appeared since the start ends at once.
		if ends, known := e.ends[in.Topic]; known || i >= len(a.stage.Inputs) {
			a.task.SetEnd(i, ends[a.id.Partition].Offset, e.began)
		}
	}
	return e.changed
}

// observe takes in a view, and reports whether the whole job has finished.
func (e *ending) observe(view *coordinator.View) bool {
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
	return !slices.ContainsFunc(e.plan.Stages, func(s *task.Stage) bool { return !e.stages[s.Name] })
}

func (e *ending) finished(stage string) bool {
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stages[stage]
}
