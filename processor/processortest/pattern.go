package processortest

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

// bind gives each pattern the topics that match it by now. Until one does, its stage reads an empty stand-in.
func (d *Driver) bind() {
	counts := map[string]int32{}
	for name, t := range d.topics {
		counts[name] = t.count()
	}
	declared := d.declared
	declared.Retired = slices.Clone(declared.Retired)
	for _, stage := range declared.Stages {
		declared.Retired = append(declared.Retired, standIn(stage))
	}
	bound, err := declared.Bind(d.job, counts)
	d.must(err)
	for i, stage := range bound.Stages {
		if len(stage.Inputs) == 0 {
			bound.Stages[i] = declared.Stages[i].Reading([]string{standIn(stage)})
		}
	}
	d.plan.Stages, d.plan.Retired = bound.Stages, bound.Retired
}

func standIn(stage *graph.Stage) string { return "(no topic for " + stage.Name + ")" }

func (d *Driver) bound(stage *graph.Stage) *graph.Stage {
	return d.plan.Stages[slices.Index(d.stageNames(), stage.Name)]
}

// lacksMatch reports whether a pattern matches a topic that its stage does not read yet.
func (d *Driver) lacksMatch(topic string) bool {
	return slices.ContainsFunc(d.plan.Stages, func(s *graph.Stage) bool {
		return d.plan.Matches(d.job, s, topic) && !slices.Contains(d.inputsOf(s), topic)
	})
}
