package graph

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// Naming says what a job's internal topics are called in one generation.
type Naming struct {
	Job        string
	Generation changelog.Generation
}

// Topic is the topic that an input reads.
func (n Naming) Topic(in *Input) string {
	if in.Rekey {
		return n.Generation.Number.Of(in.Topic(n.Job))
	}
	return in.Name
}

// Changelog is the topic that holds a stage's state.
func (n Naming) Changelog(stage string) string {
	return n.Generation.Number.Of(names.Changelog(n.Job, stage))
}

// Redrive is the topic through which dead letters return to a stage.
func (n Naming) Redrive(stage string) string {
	return n.Generation.Number.Of(names.Redrive(n.Job, stage))
}

// Handover is an input's handover topic, or empty if it has none.
func (n Naming) Handover(in *Input) string {
	if in.Rekey || !slices.Contains(n.Generation.Handovers, in.Name) {
		return ""
	}
	return n.Generation.Number.Of(names.Handover(n.Job, in.Name))
}

// Read lists all topics that a stage's tasks may read: its handover topics, its redrive topic and its inputs.
func (n Naming) Read(stage *Stage) []string {
	all := append(n.Handovers(stage), n.Redrive(stage.Name))
	for _, in := range stage.Inputs {
		all = append(all, n.Topic(in))
	}
	return all
}

// Handovers lists the handover topics of a stage's inputs, in their order.
func (n Naming) Handovers(stage *Stage) (topics []string) {
	for _, in := range stage.Inputs {
		if topic := n.Handover(in); topic != "" {
			topics = append(topics, topic)
		}
	}
	return topics
}
