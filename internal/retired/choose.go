package retired

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// leftovers is what a cluster holds under a job's name, beside the topics that the build uses.
type leftovers struct {
	layout *layout.Layout
	topics map[string]topics.Info
	stages []formerStage
}

// formerStage is a stage that the build lacks, and whose changelog has commits of this job.
type formerStage struct {
	name       string
	changelog  string
	generation names.Generation
	inputs     []changelog.Input // of all its tasks
}

// verdict is what becomes of one topic, and why.
type verdict struct {
	topic  topics.Info
	reason string
}

// choose returns the topics to delete, in order, and those that look retired and must stay.
func (l leftovers) choose() (doomed, kept []verdict) {
	decided := map[string]bool{}
	decide := func(list *[]verdict, topic, reason string) {
		if info, exists := l.topics[topic]; exists && !decided[topic] {
			decided[topic] = true
			*list = append(*list, verdict{info, reason})
		}
	}
	job := l.layout.Job.Name

	// Kafka deletes a topic's offsets with it, so these are offsets in the very topic that exists now.
	for _, topic := range l.layout.Retired {
		if role := l.retiredRole(topic); role != "" {
			decide(&doomed, topic, role)
		}
	}
	for _, stage := range l.stages {
		if !l.isRetired(stage) {
			decide(&kept, stage.changelog, fmt.Sprintf("this build lacks stage %s, and does not retire it: call job.Retire(%[1]q) if that is meant", stage.name))
			continue
		}
		for _, in := range stage.inputs {
			if role := l.retiredRole(in.Topic); role != "" && l.topics[in.Topic].ID == in.TopicID {
				decide(&doomed, in.Topic, role)
			}
		}
		// Any other job with a redrive topic of this name would need this very changelog.
		decide(&doomed, stage.generation.Of(names.Redrive(job, stage.name)), "the redriven dead letters of stage "+stage.name)
		decide(&doomed, stage.changelog, "all state of stage "+stage.name)
	}
	for _, topic := range slices.Sorted(maps.Keys(l.topics)) {
		if l.namedAsRetired(topic) {
			decide(&kept, topic, "no commit of this job vouches for it: if it is yours, use `lockstep topics delete`")
		}
	}
	return doomed, kept
}

// retiredRole says what an input was for, if it is an internal one that the build retires.
func (l leftovers) retiredRole(topic string) string {
	job := l.layout.Job
	if rekey, ok := names.RekeyOf(job.Name, topic); ok && slices.Contains(job.Plan.Retired, rekey) {
		return "the re-key " + rekey + ", with any records that wait in it"
	}
	if names.IsHandover(job.Name, topic) && job.Plan.Retires(job.Name, topic) {
		return "the handover topic of a retired input"
	}
	return ""
}

// isRetired reports whether the build retires the stage by name, or retires everything that it read.
func (l leftovers) isRetired(stage formerStage) bool {
	job := l.layout.Job
	stillWanted := func(in changelog.Input) bool {
		return names.Plain(job.Name, in.Topic) != names.Redrive(job.Name, stage.name) && !job.Plan.Retires(job.Name, in.Topic)
	}
	return slices.Contains(job.Plan.Retired, stage.name) || !slices.ContainsFunc(stage.inputs, stillWanted)
}

func (l leftovers) namedAsRetired(topic string) bool {
	job := l.layout.Job
	plain := names.Plain(job.Name, topic)
	return slices.ContainsFunc(job.Plan.Retired, func(name string) bool {
		return plain == names.Changelog(job.Name, name) || plain == names.Repartition(job.Name, name)
	})
}
