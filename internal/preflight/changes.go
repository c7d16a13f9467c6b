package preflight

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// plannedChanges compares the build with the cluster's topics and with each task's last commit.
func plannedChanges(l *layout.Layout, commits map[string][]changelog.Commit) (changes []string) {
	job := l.Job.Name
	for _, spec := range l.Internal {
		if have, exists := l.Topics[spec.Name]; !exists {
			changes = append(changes, "create topic "+spec.Name)
		} else if have.Partitions < spec.Partitions {
			changes = append(changes, fmt.Sprintf("grow topic %s from %d to %d partitions", spec.Name, have.Partitions, spec.Partitions))
		}
	}
	for _, topic := range l.Retired {
		if rekey, ok := names.RekeyOf(job, topic); ok && l.Stages[rekey] == nil {
			changes = append(changes, fmt.Sprintf("retire the re-key %s, and abandon whatever state is in %s", rekey, l.Job.Naming().Changelog(rekey)))
		} else {
			changes = append(changes, "leave the offsets of the retired topic "+topic)
		}
	}
	for _, stage := range l.Job.Plan.Stages {
		last := commits[stage.Name]
		changes = slices.Concat(changes, outlineChanges(job, stage, last), storedChanges(stage, last), lateHistory(l, stage, commits))
	}
	return changes
}

// outlineChanges lists the inputs and tables that the build adds to a stage, and those that it retires.
func outlineChanges(job string, stage *graph.Stage, commits []changelog.Commit) (changes []string) {
	had, has := map[string]bool{}, map[string]bool{}
	for _, commit := range commits {
		for _, in := range commit.Inputs {
			if !names.IsHandover(job, in.Topic) {
				had["input "+names.Plain(job, in.Topic)] = true
			}
		}
		for table := range commit.Tables {
			had["table "+graph.StoredName(table)] = true
		}
	}
	delete(had, "input "+names.Redrive(job, stage.Name))
	for _, in := range stage.Inputs {
		has["input "+in.Topic(job)] = true
	}
	for _, table := range stage.Tables {
		has["table "+graph.StoredName(table.Name)] = true
	}
	lacking := func(verb string, these, those map[string]bool) {
		for _, what := range slices.Sorted(maps.Keys(these)) {
			if !those[what] {
				changes = append(changes, fmt.Sprintf("stage %s: %s %s", stage.Name, verb, what))
			}
		}
	}
	lacking("add", has, had)
	lacking("retire", had, has)
	return changes
}

// lateHistory warns of each new input whose records reach a step that has closed or forgotten some of the past.
func lateHistory(l *layout.Layout, stage *graph.Stage, commits map[string][]changelog.Commit) (changes []string) {
	for _, in := range stage.Inputs {
		reads := func(c changelog.Commit) bool {
			return slices.ContainsFunc(c.Inputs, func(at changelog.Input) bool { return names.Plain(l.Job.Name, at.Topic) == in.Topic(l.Job.Name) })
		}
		if !in.KeepsTime() || slices.ContainsFunc(commits[stage.Name], reads) {
			continue
		}
		if passed, closed := closedBefore(stage, commits); closed {
			changes = append(changes, fmt.Sprintf("stage %s: records of %s that belong to what has closed by the switch will be late; so far that is all before %s",
				stage.Name, in.Name, time.UnixMilli(passed).UTC().Format(time.RFC3339)))
		}
	}
	return changes
}

// closedBefore returns the latest time that a step of the stage, or of a later one, has passed.
func closedBefore(stage *graph.Stage, commits map[string][]changelog.Commit) (latest int64, closed bool) {
	latest = math.MinInt64
	for _, commit := range commits[stage.Name] {
		for _, h := range stage.Horizons {
			if at, known := commit.Passed[h.Name]; known && h != stage.Handlers {
				latest = max(latest, at)
			}
		}
	}
	for _, to := range stage.Rekeys {
		at, _ := closedBefore(to.Stage, commits)
		latest = max(latest, at)
	}
	return latest, latest != math.MinInt64
}

// storedChanges says what the build changes in the types and the settings of what a stage stores, once for all of its tasks.
func storedChanges(stage *graph.Stage, commits []changelog.Commit) (changes []string) {
	for _, commit := range commits {
		_, changed, _ := stage.FollowTypes(commit) // CheckRelease has reported any refusal.
		for _, change := range append(changed, stage.ChangedSettings(commit)...) {
			if line := fmt.Sprintf("stage %s: %s", stage.Name, change); !slices.Contains(changes, line) {
				changes = append(changes, line)
			}
		}
	}
	return changes
}
