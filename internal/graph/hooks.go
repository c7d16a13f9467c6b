package graph

import "slices"

// LastAfter returns the step that was last declared to follow the given one, or that one if none was.
func (b *Builder) LastAfter(step int) int {
	for i, s := range slices.Backward(b.plan.Steps) {
		if slices.Contains(s.After, step) {
			return i
		}
	}
	return step
}

// Trace has the job's calls traced.
func (b *Builder) Trace(tracer Code) { b.plan.Tracer = tracer }
