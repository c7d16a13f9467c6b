package observe

import (
	"cmp"
	"math"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/diagnosis"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// newStepSeconds returns the counter of where tasks' time goes, with a series for each step.
func newStepSeconds(config Config) *prometheus.CounterVec {
	seconds := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "lockstep_busy_seconds_total", Help: "Time in which tasks worked, divided among the steps by samples.",
		ConstLabels: prometheus.Labels{"job_name": config.Job},
	}, []string{"stage", "step"})
	for _, stage := range config.Plan.Stages {
		for _, step := range diagnosis.StepsOf(config.Plan, stage.Name) {
			seconds.WithLabelValues(stage.Name, termtext.Safe(step.Label(config.Plan, stage.Name)))
		}
	}
	return seconds
}

// meter is nil unless the task runs and has one.
func (t Task) meter() *diagnosis.Meter {
	if t.Running == nil {
		return nil
	}
	return t.Running.Meter
}

// rollMeter takes in what a task has done since the last look.
func (m *Monitor) rollMeter(t Task) {
	if meter, stage := t.meter(), t.Status.Stage; meter != nil {
		meter.Roll(func(step diagnosis.StepID, seconds float64) {
			m.stepSeconds.WithLabelValues(stage, termtext.Safe(step.Label(m.config.Plan, stage))).Add(seconds)
		})
	}
}

// busyTime returns how busy a task has been of late, and with which steps, the largest first.
func (m *Monitor) busyTime(t Task) (busy *float64, steps []status.StepTime) {
	if t.meter() == nil {
		return nil, nil
	}
	share := t.meter().Report(func(step diagnosis.StepID, share float64) {
		if rounded(share) > 0 {
			steps = append(steps, status.StepTime{Step: step.Label(m.config.Plan, t.Status.Stage), Share: rounded(share)})
		}
	})
	slices.SortFunc(steps, func(a, b status.StepTime) int { return cmp.Compare(b.Share, a.Share) })
	return new(rounded(share)), steps
}

// rounded keeps a number short in JSON, and lets one that fades reach zero.
func rounded(number float64) float64 { return math.Round(number*1e6) / 1e6 }

// HotKeys lists those of this worker's tasks. They are users' data, and so no part of its account.
func (m *Monitor) HotKeys() status.HotKeys {
	hot := status.HotKeys{Keys: []status.HotKey{}}
	for _, t := range m.config.Look().tasks() {
		if t.meter() == nil {
			continue
		}
		for _, k := range t.meter().HotKeys() {
			hot.Keys = append(hot.Keys, status.HotKey{
				Stage: t.Status.Stage, Partition: t.Status.Partition, Key: keyText(k), Share: rounded(k.Share), PerSecond: rounded(k.PerSecond),
			})
		}
	}
	return hot
}

// keyText shows a key as the text that it is, or with escapes for the bytes that are none.
func keyText(k diagnosis.HotKey) string {
	text := termtext.Safe(string(k.Key))
	if k.Cut {
		text += "…"
	}
	return text
}
