package retired

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/operate"
	"github.com/lockstep-streams/lockstep/internal/preflight"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// Remove shows which topics the job has retired and, if told to execute, deletes them.
func Remove(ctx context.Context, job *operate.Job, execute bool) error {
	l, err := job.Survey(ctx)
	if err != nil {
		return err
	}
	found, err := failure.RetryBriefly(ctx, operate.Patience, func() (leftovers, error) { return findLeftovers(ctx, job, l) })
	if err != nil {
		return err
	}
	doomed, kept := found.choose()
	for _, v := range kept {
		if _, err := fmt.Fprintf(job.Out, "keep %s: %s\n", v.topic.Name, v.reason); err != nil {
			return err
		}
	}
	if len(doomed) == 0 {
		_, err := fmt.Fprintln(job.Out, "There is no retired topic to delete.")
		return err
	}
	if err := checkTakenOver(ctx, job); err != nil {
		return err
	}

	verb, closing := "would delete", "Nothing was deleted. Add --execute to delete them, which cannot be undone."
	if execute {
		verb, closing = "deleted", "The next release need not retire these re-keys and stages."
	}
	for _, v := range doomed {
		if execute {
			_, err = failure.RetryBriefly(ctx, operate.Patience, func() (struct{}, error) { return struct{}{}, topics.Delete(ctx, job.Client, v.topic) })
		}
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(job.Out, "%s %s: %s\n", verb, v.topic.Name, v.reason); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintln(job.Out, closing)
	return err
}

// checkTakenOver refuses while a worker of another outline may need the topics, or the job could still go back to one.
func checkTakenOver(ctx context.Context, job *operate.Job) error {
	workers, err := preflight.Workers(ctx, job.Client, job.Name)
	if err != nil {
		return err
	}
	outline := job.Plan.Outline()
	if i := slices.IndexFunc(workers, func(w coordinator.Description) bool { return w.Outline != outline }); i >= 0 {
		return fmt.Errorf("worker %q has other inputs, tables or stages than this build, and may need its retired topics: finish the rollout first", workers[i].Instance)
	}
	changes, err := failure.RetryBriefly(ctx, operate.Patience, func() (bool, error) {
		return preflight.Check(ctx, job.Client, layout.Job{Name: job.Name, Plan: job.Plan})
	})
	if err == nil && changes {
		return errors.New("this build has yet to run every task of the job, so its retired topics may still be needed: roll it out first, and see --plan")
	}
	return err
}

func findLeftovers(ctx context.Context, job *operate.Job, l *layout.Layout) (leftovers, error) {
	all, err := topics.Counts(ctx, job.Client)
	if err != nil {
		return leftovers{}, err
	}
	maps.DeleteFunc(all, func(topic string, _ int32) bool {
		_, used := l.Topics[topic]
		_, generation := names.Split(job.Name, topic)
		return used || !names.IsInternal(job.Name, topic) || generation > l.Job.Generation.Number
	})
	found := leftovers{layout: l}
	if len(all) == 0 {
		return found, nil
	}
	listing, err := topics.List(ctx, job.Client, slices.Collect(maps.Keys(all))...)
	if err != nil {
		return found, err
	}
	found.topics = listing.Topics

	for _, topic := range slices.Sorted(maps.Keys(found.topics)) {
		plain, generation := names.Split(job.Name, topic)
		name, isChangelog := strings.CutSuffix(strings.TrimPrefix(plain, job.Name+"-"), "-changelog")
		if !isChangelog || job.Plan.HasStage(name) {
			continue
		}
		inputs, err := readInputs(ctx, job, found.topics[topic], name)
		if err != nil {
			return found, err
		}
		if len(inputs) > 0 {
			found.stages = append(found.stages, formerStage{name: name, changelog: topic, generation: generation, inputs: inputs})
		}
	}
	return found, nil
}

// readInputs returns what a changelog's last commits have read. That is nothing unless they are all of the given stage.
func readInputs(ctx context.Context, job *operate.Job, topic topics.Info, stage string) (inputs []changelog.Input, err error) {
	for index := range topic.Partitions {
		partition := topic.Partition(index)
		span, err := job.Span(ctx, partition)
		if err != nil {
			return nil, err
		}
		tail, err := changelog.ReadTail(ctx, job.Scan, partition, span)
		switch {
		case errors.Is(err, state.ErrFormat), errors.Is(err, kerr.TopicAuthorizationFailed):
			return nil, nil // Another job's, for all that this one can tell.
		case err != nil:
			return nil, err
		case tail.Foreign, tail.Last.Number > 0 && tail.Last.Stage != stage:
			return nil, nil
		}
		inputs = append(inputs, tail.Last.Inputs...)
	}
	return inputs, nil
}
