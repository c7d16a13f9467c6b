package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

// StepID is the number of a step in its plan, or one of the two below.
type StepID int

const (
	// Overhead is Lockstep's own work: unpacking batches, choosing the next record, and piling up what is finished.
	Overhead StepID = -1 - iota
	// Expiry is the removal of a table's entries whose TTL has passed.
	Expiry

	pseudoSteps = 2
)

func (s StepID) index() int { return int(s) + pseudoSteps }

func stepAt(index int) StepID { return StepID(index - pseudoSteps) }

// Label names a step within a stage, with the number that --graph gives it.
func (s StepID) Label(plan *graph.Plan, stage string) string {
	switch s {
	case Overhead:
		return "lockstep"
	case Expiry:
		return "expiry"
	}
	step := plan.Steps[s]
	if step.Stage != stage {
		step.Kind += " to" // A re-key costs the sender too.
	}
	return strings.TrimSpace(fmt.Sprintf("%d: %s %s", s, step.Kind, step.Name))
}

// StepsOf lists all on which a stage's tasks can spend time.
func StepsOf(plan *graph.Plan, stage string) []StepID {
	steps := []StepID{Overhead, Expiry}
	inStage := func(i int) bool { return plan.Steps[i].Stage == stage }
	for i, step := range plan.Steps {
		if inStage(i) || slices.ContainsFunc(step.After, inStage) {
			steps = append(steps, StepID(i))
		}
	}
	return steps
}

func reads(step graph.Step) bool { return step.Kind == "from" || step.Kind == "re-key" }

// InputStep returns the step that reads an input.
func InputStep(plan *graph.Plan, in *graph.Input) StepID {
	return find(plan, in.Stage.Name, Overhead, func(s graph.Step) bool { return reads(s) && (s.Name == in.Name || in.Stage.Pattern != nil) })
}

// OwnerStep returns the step to which a queue or an effect belongs, by the name of its table.
func OwnerStep(plan *graph.Plan, table *graph.Table) StepID {
	name := graph.StoredName(table.Name)
	return find(plan, table.Stage.Name, Expiry, func(s graph.Step) bool { return s.Name == name && !reads(s) && s.Kind != "to" })
}

func find(plan *graph.Plan, stage string, otherwise StepID, is func(graph.Step) bool) StepID {
	if i := slices.IndexFunc(plan.Steps, func(s graph.Step) bool { return s.Stage == stage && is(s) }); i >= 0 {
		return StepID(i)
	}
	return otherwise
}
