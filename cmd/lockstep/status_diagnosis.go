package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/lockstep-streams/lockstep/internal/status"
)

// statusKeys is how many hot keys are printed for each stage.
const statusKeys = 5

func statusPercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// statusBusy says how busy a task is, and in which step above all.
func statusBusy(t status.Task) (busy, step string) {
	switch {
	case t.Busy == nil:
		return "-", "-"
	case len(t.Steps) == 0 || *t.Busy < 0.005:
		return statusPercent(*t.Busy), "-"
	}
	return statusPercent(*t.Busy), t.Steps[0].Step
}

// printStepTimes prints how each stage's busy time is divided.
func printStepTimes(s statusSheet, job status.Job) {
	heading := s.once("STAGE", "STEP", "OF BUSY TIME")
	for _, stage := range job.Stages {
		shares, total := map[string]float64{}, 0.0
		for _, t := range stage.Tasks {
			for _, step := range t.Steps {
				shares[step.Step] += step.Share
				total += step.Share
			}
		}
		largestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b)) }
		for _, step := range slices.SortedFunc(maps.Keys(shares), largestFirst) {
			if share := shares[step] / total; share >= 0.005 {
				heading()
				s.row(stage.Name, step, statusPercent(share))
			}
		}
	}
}

func printHotKeys(s statusSheet, job status.Job, hot status.HotKeys) {
	heading := s.once("TASK", "OF ITS RECORDS", "RECORDS/S", "HOT KEY")
	for _, stage := range job.Stages {
		keys := slices.DeleteFunc(slices.Clone(hot.Keys), func(k status.HotKey) bool { return k.Stage != stage.Name })
		for _, k := range keys[:min(len(keys), statusKeys)] {
			heading()
			s.row(fmt.Sprintf("%s/%d", k.Stage, k.Partition), statusPercent(k.Share), humanize.Comma(int64(k.PerSecond+0.5)), k.Key)
		}
	}
	if hot.Withheld {
		s.row()
		s.row("Hot keys are withheld: they need the workers' query token, in --query-token-file, or a request from loopback to workers that have none.")
	}
}
