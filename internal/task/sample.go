package task

import (
	"context"

	"github.com/lockstep-streams/lockstep/internal/diagnosis"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// Meter says where the task's time goes. Whoever steps the task tells it when the task works and rests.
func (t *Task) Meter() *diagnosis.Meter { return &t.meter }

// Sampled reports whether the call is one of the few that are timed.
func (c *Call) Sampled() bool { return c.task.meter.Sampling() }

// EnterStep counts a sampled call's time for a step, and returns the step to enter again when that has returned.
func (c *Call) EnterStep(step int) (previous int) {
	return int(c.task.meter.Enter(diagnosis.StepID(step)))
}

// decode is [Reader.Load], whose time counts for the input's step.
func (t *Task) decode(in *input) (int64, error) {
	if t.meter.Sampling() {
		previous := t.meter.Enter(diagnosis.InputStep(t.env.Plan, in.source))
		defer t.meter.Enter(previous)
	}
	return in.reader.Load(&in.message)
}

// deliverTimed is [input.deliver] in a sample.
func (t *Task) deliverTimed(ctx context.Context, in *input) error {
	t.meter.Key(in.source, in.message.Key)
	previous := t.meter.Enter(diagnosis.InputStep(t.env.Plan, in.source))
	defer t.meter.Enter(previous)
	return in.deliver(ctx, &t.call)
}

// invokeFor is [Call.invoke] for the step that a table belongs to.
func (t *Task) invokeFor(table *graph.Table, f func() error) error {
	if t.meter.Sampling() {
		previous := t.meter.Enter(diagnosis.OwnerStep(t.env.Plan, table))
		defer t.meter.Enter(previous)
	}
	return t.call.invoke(f)
}
