package layout

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// bind returns the job with the topics that its patterns match now, and how many topics the cluster has listed.
func (j Job) bind(ctx context.Context, client *kgo.Client) (bound Job, listed int, err error) {
	if !j.Plan.HasPatterns() {
		return j, 0, nil
	}
	counts, err := topics.Counts(ctx, client)
	if err != nil {
		return j, 0, err
	}
	plan, err := j.Plan.Bind(j.Name, counts)
	if err != nil {
		return j, 0, failure.Refuse("%w", err)
	}
	for i, stage := range plan.Stages {
		if len(stage.Inputs) == 0 {
			missing := fmt.Sprintf("no topic that the job may describe matches the pattern %q: create one", j.Plan.Stages[i].Inputs[0].Name)
			return j, 0, failure.Mark(failure.Fatal, MissingTopicErrors{{advice: missing}})
		}
	}
	j.Plan = plan
	return j, len(counts), nil
}

// topicsPerLook spreads the cost of listing a whole cluster: one look is left out for each so many topics.
const topicsPerLook = 1000

// patternWatch finds new topics for a job's patterns.
type patternWatch struct{ skip int }

// findsNew reports whether a topic matches that the layout lacks.
func (w *patternWatch) findsNew(ctx context.Context, client *kgo.Client, job Job, old *Layout) (bool, error) {
	if w.skip--; w.skip >= 0 || !job.Plan.HasPatterns() {
		return false, nil
	}
	job.Generation = old.Job.Generation
	bound, listed, err := job.bind(ctx, client)
	if err != nil {
		return false, err
	}
	w.skip = listed / topicsPerLook
	known := old.Job.topicNames()
	return slices.ContainsFunc(bound.topicNames(), func(name string) bool { return !slices.Contains(known, name) }), nil
}

// SpecOf is the stage as one of its tasks runs it. Of a pattern's topics, that reads those which have its partition.
func (s *Stage) SpecOf(partition int32) *graph.Stage {
	if s.Spec.Pattern == nil {
		return s.Spec
	}
	var names []string
	for _, topic := range s.declared() {
		if partition < topic.Partitions {
			names = append(names, topic.Name)
		}
	}
	return s.Spec.Reading(names)
}

// Bound returns one of the plan's stages, with the topics that its pattern matches if it has one.
func (k *Keeper) Bound(stage *graph.Stage) *graph.Stage { return k.Current().Stages[stage.Name].Spec }
