package observe

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/txn"
)

var roundCauses = []string{
	string(coordinator.CauseJoin), string(coordinator.CauseRestart), string(coordinator.CauseFailover), string(coordinator.CauseDrain),
	string(coordinator.CauseLayout), string(coordinator.CauseHandover), string(coordinator.CauseWarm), string(coordinator.CauseDone),
	string(coordinator.CauseProbation), string(coordinator.CauseOther), string(coordinator.CauseLeave),
}

// Metrics are a worker's Prometheus metrics. Records are counted when they commit. Every label's values are fixed
// by the build, and all series exist from the start.
type Metrics struct {
	// KafkaHook is for each of the worker's clients.
	KafkaHook kgo.Hook

	users    prometheus.Registerer
	monitor  *Monitor
	registry *prometheus.Registry
	job      prometheus.Labels
	all      []prometheus.Collector

	in, out, fired, dead, late, strays *prometheus.CounterVec
	hits, misses, restored             *prometheus.CounterVec
	commits, rounds, queries           *prometheus.CounterVec
	commitSeconds, roundSeconds        prometheus.Histogram
	calls                              *callMetrics
}

// NewMetrics also registers the metrics with the user's registerer, unless that is nil. Close undoes that.
func NewMetrics(monitor *Monitor, users prometheus.Registerer, more ...prometheus.Collector) (*Metrics, error) {
	// Prometheus gives the label "job" to the scrape's own name.
	m := &Metrics{monitor: monitor, users: users, registry: prometheus.NewRegistry(), job: prometheus.Labels{"job_name": monitor.config.Job}}
	m.declare()
	hook, kafka := kafkaMetrics(m.job)
	m.KafkaHook = hook
	m.all = append(append(m.all, kafka...), newGauges(m.monitor, m.job), m.calls, monitor.stepSeconds)

	m.all = append(m.all, more...)
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if users != nil {
		if err := users.Register(m); err != nil {
			return nil, fmt.Errorf("registering the metrics of job %s: %w", monitor.config.Job, err)
		}
	}
	return m, nil
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

func (m *Metrics) declare() {
	var stages []string
	for _, stage := range m.monitor.config.Plan.Stages {
		stages = append(stages, stage.Name)
	}
	m.in = m.counter("records_in_total", "Input records handled and committed.", "stage", stages...)
	m.out = m.counter("records_out_total", "Output records committed.", "stage", stages...)
	m.fired = m.counter("timers_fired_total", "Timers, windows and expiries fired and committed.", "stage", stages...)
	m.dead = m.counter("dead_letters_total", "Dead letters committed.", "stage", stages...)
	m.late = m.counter("late_records_total", "Records that came too late for their window or join.", "stage", stages...)
	m.strays = m.counter("handed_over_records_total", "Records that a producer sent by the old partition count, and that were passed on to their task.", "stage", stages...)
	m.hits = m.counter("cache_hits_total", "Table reads answered from memory.", "stage", stages...)
	m.misses = m.counter("cache_misses_total", "Table reads that went to the local database.", "stage", stages...)
	m.restored = m.counter("restored_records_total", "Changelog records applied to local copies.", "stage", stages...)
	m.commits = m.counter("commits_total", "Transactions, by outcome.", "outcome", string(txn.Committed), string(txn.Aborted), string(txn.Unknown))
	m.rounds = m.counter("rounds_total", "Rounds of the group, by cause.", "cause", roundCauses...)
	m.queries = m.counter("queries_total", "Queries from clients, by outcome.", "outcome", string(QueryAnswered), string(QueryRefused), string(QueryUnavailable))
	m.calls = newCallMetrics(m.monitor, m.job)
	m.commitSeconds = m.durations("commit_duration_seconds", "Time from a transaction's first request to its outcome.")
	m.roundSeconds = m.durations("round_duration_seconds", "Time that this worker spent in a round.")
}

func (m *Metrics) counter(name, help, label string, values ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "lockstep", Name: name, Help: help, ConstLabels: m.job}, []string{label})
	for _, value := range values {
		c.WithLabelValues(value)
	}
	m.all = append(m.all, c)
	return c
}

func (m *Metrics) durations(name, help string) prometheus.Histogram {
	h := prometheus.NewHistogram(prometheus.HistogramOpts{
		Namespace: "lockstep", Name: name, Help: help, ConstLabels: m.job, Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
	})
	m.all = append(m.all, h)
	return h
}

// Close takes the metrics out of the user's registerer.
func (m *Metrics) Close() {
	if m.users != nil {
		m.users.Unregister(m)
	}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.all {
		c.Describe(ch)
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(ch)
	}
}

// Committed counts the work of one commit.
func (m *Metrics) Committed(stage string, c task.Counts) {
	add := func(counter *prometheus.CounterVec, n uint64) {
		if n > 0 {
			counter.WithLabelValues(stage).Add(float64(n))
		}
	}
	add(m.in, c.In)
	add(m.out, c.Out)
	add(m.fired, c.Fired)
	add(m.dead, c.Dead)
	add(m.late, c.Late)
	add(m.strays, c.Strays)
	add(m.hits, c.Hits)
	add(m.misses, c.Misses)
	m.monitor.in.Add(c.In)
	m.monitor.out.Add(c.Out)
	m.monitor.dead.Add(c.Dead)
}

// Outcome counts a transaction.
func (m *Metrics) Outcome(outcome txn.Outcome, took time.Duration) {
	m.commits.WithLabelValues(string(outcome)).Inc()
	m.commitSeconds.Observe(took.Seconds())
	if outcome == txn.Committed {
		m.monitor.committed.Add(1)
	} else {
		m.monitor.uncommitted.Add(1)
	}
}

// Round counts a round of the group.
func (m *Metrics) Round(view *coordinator.View, took time.Duration) {
	m.rounds.WithLabelValues(string(view.Cause)).Inc()
	m.roundSeconds.Observe(took.Seconds())
	m.monitor.noteRound(view, took)
}

// Restored counts changelog records that were applied to a local copy.
func (m *Metrics) Restored(stage string, records int) {
	m.restored.WithLabelValues(stage).Add(float64(records))
}

// QueryOutcome is what comes of a query.
type QueryOutcome string

// The outcomes.
const (
	QueryAnswered    QueryOutcome = "answered"
	QueryRefused     QueryOutcome = "refused"
	QueryUnavailable QueryOutcome = "unavailable"
)

// Query counts a client's query.
func (m *Metrics) Query(outcome QueryOutcome) { m.queries.WithLabelValues(string(outcome)).Inc() }
