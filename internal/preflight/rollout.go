package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
)

// Check returns the refusal that this build would meet if it ran the job now. Otherwise it reports whether the build
// would add or retire an input, a table or a stage.
func Check(ctx context.Context, client *kgo.Client, job layout.Job) (changesOutline bool, err error) {
	l, err := job.Survey(ctx, client)
	if err != nil {
		return false, err
	}
	commits, err := judgeTasks(ctx, client, l)
	return outlineDiffers(l, commits), err
}

// outlineDiffers is false for a job that has never run.
func outlineDiffers(l *layout.Layout, commits map[string][]changelog.Commit) bool {
	hasRun, differs := len(l.Retired) > 0, false
	for _, stage := range l.Job.Plan.Stages {
		hasRun = hasRun || slices.ContainsFunc(commits[stage.Name], func(c changelog.Commit) bool { return c.Number > 0 })
		differs = differs || len(outlineChanges(l.Job.Name, stage, commits[stage.Name])) > 0
		for _, commit := range commits[stage.Name] {
			differs = differs || slices.ContainsFunc(graph.RekeysOf(commit), func(rekey string) bool { return slices.Contains(l.Job.Plan.Retired, rekey) })
		}
	}
	return hasRun && differs
}

// Workers returns the members of a job's group that run it or want to. It waits for the end of a round.
func Workers(ctx context.Context, client *kgo.Client, job string) ([]coordinator.Description, error) {
	members, err := failure.RetryBriefly(ctx, patience/2, func() ([]coordinator.Description, error) {
		members, err := coordinator.Describe(ctx, client, job)
		if errors.Is(err, coordinator.ErrRound) {
			err = failure.Mark(failure.Retryable, err)
		}
		return members, err
	})
	return slices.DeleteFunc(members, isLeaving), err
}

// isLeaving is also true of a command that joins the group only to tell the workers something.
func isLeaving(m coordinator.Description) bool { return m.Draining && len(m.Tasks) == 0 }

func isFirstRelease(m coordinator.Description) bool { return m.Outline == "" && !isLeaving(m) }

// ExcludesFirstRelease reports whether this build must stay out of a group that has workers of Lockstep's first
// release. Those exchange event time in another way, and would not keep a changed outline waiting.
func ExcludesFirstRelease(ctx context.Context, client *kgo.Client, job layout.Job) (bool, error) {
	if job.Plan.UsesEventTime() {
		return true, nil
	}
	members, err := coordinator.Describe(ctx, client, job.Name)
	switch {
	case errors.Is(err, coordinator.ErrRound):
		// Anybody may be in it.
	case errors.Is(err, coordinator.ErrFormat):
		return false, nil // The join will say who is in the way.
	case err != nil, !slices.ContainsFunc(members, isFirstRelease):
		return false, err
	}
	changes, err := Check(ctx, client, job)
	return changes || dropsStage(job, members), err
}

// dropsStage reports whether one of the workers runs a stage that this build lacks.
func dropsStage(job layout.Job, workers []coordinator.Description) bool {
	return slices.ContainsFunc(workers, func(w coordinator.Description) bool {
		return slices.ContainsFunc(w.Tasks, func(task coordinator.TaskID) bool { return !job.Plan.HasStage(task.Stage) })
	})
}

// planRollout says how this build would take over from the job's workers, or why it cannot.
func planRollout(job layout.Job, workers []coordinator.Description, changesOutline bool) (string, error) {
	outline := job.Plan.Outline()
	var firstRelease, others, runningOthers int
	for _, w := range workers {
		switch {
		case isFirstRelease(w):
			firstRelease++
		case w.Outline != outline && w.Waiting:
			others++
		case w.Outline != outline:
			others++
			runningOthers++
		}
	}
	const stopAll = "stop all workers first"
	switch {
	case firstRelease > 0 && job.Plan.UsesEventTime():
		return stopAll, failure.Refuse("the job uses event time, and has workers of Lockstep's first release: stop all workers of the old build first")
	case firstRelease > 0 && (changesOutline || dropsStage(job, workers)):
		return stopAll, failure.Refuse("this build changes the job's inputs, tables or stages, and the job has workers of Lockstep's first release: " +
			"stop all workers of the old build first, or roll out the new Lockstep without that change")
	case len(workers) == 0:
		return "at once: no worker is running", nil
	case runningOthers > 0 || others == len(workers):
		return fmt.Sprintf("one worker at a time, then a switch: this build has outline %s, and its workers wait until every worker of another has stopped (%d of %d now)",
			outline, others, len(workers)), nil
	}
	return "one worker at a time: old and new workers share the tasks", nil
}
