package worker

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/txn"
)

// metrics are a worker's Prometheus metrics. Records are counted when they commit.
type metrics struct {
	process  *process
	registry *prometheus.Registry
	all      []prometheus.Collector

	in, out, dead, restored *prometheus.CounterVec
	commits, rounds         *prometheus.CounterVec
	lag                     *prometheus.Desc
}

func newMetrics(p *process) (*metrics, error) {
	job := prometheus.Labels{"job_name": p.config.Job}
	m := &metrics{process: p, registry: prometheus.NewRegistry()}
	counter := func(name, help, label string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "lockstep", Name: name, Help: help, ConstLabels: job}, []string{label})
		m.all = append(m.all, c)
		return c
	}
	m.in = counter("records_in_total", "Input records handled and committed.", "stage")
	m.out = counter("records_out_total", "Output records committed.", "stage")
	m.dead = counter("dead_letters_total", "Dead letters committed.", "stage")
	m.restored = counter("restored_records_total", "Changelog records applied to local copies.", "stage")
	m.commits = counter("commits_total", "Transactions, by outcome.", "outcome")
	m.rounds = counter("rounds_total", "Rounds of the group, by cause.", "cause")
	m.lag = prometheus.NewDesc("lockstep_lag_records", "Offsets from the last commit to the ends of the inputs.", []string{"stage"}, job)
	for _, stage := range p.plan.Stages {
		m.count(stage.Name, task.Counts{})
		m.restored.WithLabelValues(stage.Name)
	}
	for _, outcome := range []txn.Outcome{txn.Committed, txn.Aborted, txn.Unknown} {
		m.commits.WithLabelValues(string(outcome))
	}
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if r := p.config.Registerer; r != nil {
		if err := r.Register(m); err != nil {
			return nil, fmt.Errorf("registering metrics: %w", err)
		}
	}
	return m, nil
}

func (m *metrics) unregister() {
	if r := m.process.config.Registerer; r != nil {
		r.Unregister(m)
	}
}

// Describe implements [prometheus.Collector].
func (m *metrics) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, ch) }

// Collect implements [prometheus.Collector].
func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(ch)
	}
	lag := map[string]int64{}
	for _, t := range m.process.status().Tasks {
		lag[t.Stage] += t.Lag
	}
	for _, stage := range m.process.plan.Stages {
		ch <- prometheus.MustNewConstMetric(m.lag, prometheus.GaugeValue, float64(lag[stage.Name]), stage.Name)
	}
}

func (m *metrics) count(stage string, c task.Counts) {
	m.in.WithLabelValues(stage).Add(float64(c.In))
	m.out.WithLabelValues(stage).Add(float64(c.Out))
	m.dead.WithLabelValues(stage).Add(float64(c.Dead))
}

func (m *metrics) commit(outcome txn.Outcome, _ time.Duration) {
	m.commits.WithLabelValues(string(outcome)).Inc()
}

func (m *metrics) round(cause string, _ time.Duration) { m.rounds.WithLabelValues(cause).Inc() }
