package layout

import (
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/brokers"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Job is what decides which topics a job uses.
type Job struct {
	Name string
	Plan *graph.Plan
	// Generation is what a survey has found.
	Generation changelog.Generation
}

// Naming names the job's internal topics.
func (j Job) Naming() graph.Naming { return graph.Naming{Job: j.Name, Generation: j.Generation} }

// Layout is the job's topics as the cluster has them.
type Layout struct {
	topics.Listing
	Job     Job
	Version uint64 // grows with each layout that a Keeper publishes
	Stages  map[string]*Stage
	// Internal is every internal topic as it should be, whether or not it exists.
	Internal []topics.Spec
	// Retired is the topics in which the job still has offsets, and which this build does not read.
	Retired []string
	// Offer is the requests that the brokers take.
	Offer brokers.Offer
}

// Stage is one stage's topics.
type Stage struct {
	Spec       *graph.Stage
	Partitions int32
	Inputs     []topics.Info // the stage's, in order; its redrive topic if there is one; and its handover topics
	Changelog  topics.Info
	Keys       task.KeyCheck

	redrive string
}

// InputsOf leaves out a redrive topic that was made before the stage had that partition, and a pattern's narrower topics.
func (s *Stage) InputsOf(partition int32) []topics.Info {
	return slices.DeleteFunc(slices.Clone(s.Inputs), func(t topics.Info) bool { return partition >= t.Partitions })
}

// IsRedrive reports whether one of the stage's inputs is its redrive topic.
func (s *Stage) IsRedrive(input topics.Info) bool { return s.redrive != "" && input.Name == s.redrive }

// declared is the inputs that the job's code names.
func (s *Stage) declared() []topics.Info { return s.Inputs[:len(s.Spec.Inputs)] }

// topicNames lists every topic that the job is known to use.
func (j Job) topicNames() []string {
	all := append([]string{names.DeadLetters(j.Name)}, j.Plan.Outputs...)
	for _, s := range j.Plan.Stages {
		all = append(all, j.Naming().Changelog(s.Name), j.Naming().Redrive(s.Name))
		all = append(all, j.Naming().Handovers(s)...)
		for _, in := range s.Inputs {
			all = append(all, j.Naming().Topic(in))
		}
	}
	for _, g := range j.Plan.Globals {
		all = append(all, g.Topic)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func sameTopic(a, b topics.Info) bool { return a.ID == b.ID && a.Partitions == b.Partitions }

// keepUnchangedStages spares tasks a restart, which they make whenever their stage is another value.
func (l *Layout) keepUnchangedStages(old *Layout) {
	for name, was := range old.Stages {
		is := l.Stages[name]
		if sameTopic(was.Changelog, is.Changelog) && slices.EqualFunc(was.Inputs, is.Inputs, sameTopic) {
			l.Stages[name] = was
		}
	}
}

func (l *Layout) hasGrown(now topics.Listing) bool {
	return slices.ContainsFunc(l.Job.topicNames(), func(name string) bool { return now.Topics[name].Partitions > l.Topics[name].Partitions })
}

func (l *Layout) checkSameTopics(was map[string]topics.Info, now topics.Listing) error {
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if now.Topics[name].ID != was[name].ID {
			return l.topicReplaced(name)
		}
	}
	return nil
}

func (l *Layout) topicReplaced(name string) error {
	for _, s := range l.Stages {
		if s.Changelog.Name == name {
			return changelog.Lost(l.Job.Name, name, "was deleted or re-created").Refusal()
		}
		if l.Job.Plan.Matches(l.Job.Name, s.Spec, name) {
			return failure.Refuse("%w; if it was created again: %w", graph.LostMatch(name), changelog.Replaced(l.Job.Name, name).Refusal())
		}
		if slices.ContainsFunc(s.declared(), func(t topics.Info) bool { return t.Name == name }) {
			return changelog.Replaced(l.Job.Name, name).Refusal()
		}
	}
	return failure.Refuse("topic %s was deleted or re-created while the job ran, and what it held is gone: if that was meant, start the job again", name)
}
