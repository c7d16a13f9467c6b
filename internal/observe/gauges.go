package observe

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/status"
)

// stageGauges fold a stage's tasks into one number each, so that no label names a partition.
var stageGauges = []struct {
	name, help string
	fold       func(sofar float64, t status.Task) float64
}{
	{"lag_records", "Offsets from the last commit to the ends of the inputs.",
		func(sum float64, t status.Task) float64 { return sum + float64(t.Lag) }},
	{"lag_seconds", "Age of the last record handled, in the task that is furthest behind.",
		func(most float64, t status.Task) float64 { return max(most, t.LagSeconds) }},
	{"stalled_seconds", "Longest time for which a task has had work and made no progress.",
		func(most float64, t status.Task) float64 { return max(most, t.StalledSeconds) }},
	{"busiest_task_ratio", "Share of the recent past in which the busiest task worked.",
		func(most float64, t status.Task) float64 { return max(most, *cmp.Or(t.Busy, &most)) }},
	{"restore_lag_records", "Changelog offsets that tasks must read before they can run.",
		func(sum float64, t status.Task) float64 {
			return sum + onlyIf(t.State != status.Standby, float64(t.RestoreLag))
		}},
	{"restore_remaining_seconds", "Estimated time until the slowest restore is done.",
		func(most float64, t status.Task) float64 {
			return max(most, onlyIf(t.State != status.Standby, t.RestoreSeconds))
		}},
	{"standby_lag_records", "Changelog offsets that standbys have yet to read.",
		func(sum float64, t status.Task) float64 {
			return sum + onlyIf(t.State == status.Standby, float64(t.RestoreLag))
		}},
	{"watermark_timestamp_seconds", "Earliest event time among the tasks that have one.", earliestWatermark},
}

func onlyIf(condition bool, value float64) float64 {
	if condition {
		return value
	}
	return 0
}

func earliestWatermark(earliest float64, t status.Task) float64 {
	if at := float64(t.Watermark.UnixMilli()) / 1000; !t.Watermark.IsZero() && (earliest == 0 || at < earliest) {
		return at
	}
	return earliest
}

// gauges are the metrics that are read from the worker's state at each scrape.
type gauges struct {
	monitor *Monitor
	byStage []*prometheus.Desc // one for each of stageGauges

	tasks, tableBytes, members, ready, awaitsRollout *prometheus.Desc
}

func newGauges(m *Monitor, job prometheus.Labels) *gauges {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("lockstep_"+name, help, labels, job)
	}
	g := &gauges{
		monitor:    m,
		tasks:      describe("tasks", "Tasks on this worker, by state.", "stage", "state"),
		tableBytes: describe("table_disk_bytes", "Estimated size on disk of a table's running tasks.", "stage", "table"),
		members:    describe("group_members", "Workers in the group, as of this worker's last round."),
		ready:      describe("ready", "Whether /readyz passes."),

		awaitsRollout: describe("awaits_rollout", "Whether this worker runs nothing because others have other inputs, tables or stages."),
	}
	for _, gauge := range stageGauges {
		g.byStage = append(g.byStage, describe(gauge.name, gauge.help, "stage"))
	}
	return g
}

// Describe implements [prometheus.Collector].
func (g *gauges) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range append([]*prometheus.Desc{g.tasks, g.tableBytes, g.members, g.ready, g.awaitsRollout}, g.byStage...) {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector].
func (g *gauges) Collect(ch chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	worker := g.monitor.config.Look()
	members, tasks := 0, g.monitor.tasks(worker, time.Now())
	if worker != nil {
		members = worker.View.Members
	}
	send(g.awaitsRollout, onlyIf(worker != nil && worker.View.Waiting, 1))
	send(g.members, float64(members))
	send(g.ready, onlyIf(g.monitor.unready(worker) == "", 1))
	for _, stage := range g.monitor.config.Plan.Stages {
		for i, gauge := range stageGauges {
			send(g.byStage[i], foldStage(tasks, stage.Name, gauge.fold), stage.Name)
		}
		for _, state := range []string{status.Starting, status.Restoring, status.Running, status.Standby} {
			count := func(n float64, t status.Task) float64 { return n + onlyIf(t.State == state, 1) }
			send(g.tasks, foldStage(tasks, stage.Name, count), stage.Name, state)
		}
		for _, table := range stage.Tables {
			send(g.tableBytes, float64(tableDiskBytes(worker, table)), stage.Name, table.Name)
		}
	}
}

func foldStage(tasks []status.Task, stage string, fold func(float64, status.Task) float64) (value float64) {
	for _, t := range tasks {
		if t.Stage == stage {
			value = fold(value, t)
		}
	}
	return value
}

func tableDiskBytes(worker *Snapshot, table *graph.Table) (total uint64) {
	for _, t := range worker.tasks() {
		if t.Running != nil && t.Status.Stage == table.Stage.Name {
			size, _ := t.Running.DiskBytes(table.Name) // An error has failed the database.
			total += size
		}
	}
	return total
}
