package e2e_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-streams/lockstep/internal/testing/e2e"
	"github.com/lockstep-streams/lockstep/processor"
)

var seriesLine = regexp.MustCompile(`(?m)^(lockstep_\S+) (\S+)$`)

func TestEverySeriesExistsAtZeroBeforeTheBrokersAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	link := f.Proxy()
	link.Cut()
	w := f.start(processor.Config{Brokers: link.Brokers()})
	_, before := w.get("/metrics")
	for _, series := range seriesLine.FindAllStringSubmatch(before, -1) {
		expect(t, series[1], series[2], "0")
	}
	expect(t, "healthz", w.code("/healthz"), http.StatusOK)
	expect(t, "readyz", w.code("/readyz"), http.StatusServiceUnavailable)

	link.Heal()
	f.buy(20)
	f.Produce(f.input, f.order("x", e2e.Order{Reject: true}))
	eventually(t, func() error { return equal("in", w.metric("lockstep_records_in_total"), 41) })
	eventually(t, func() error { return equal("readyz", w.code("/readyz"), http.StatusOK) })
	eventually(t, func() error { return equal("lag", w.metric("lockstep_lag_records"), 0) })
	expect(t, "out", w.metric("lockstep_records_out_total", "stage=items"), 20)
	expect(t, "dead", w.metric("lockstep_dead_letters_total", "stage=main"), 1)
	expect(t, "running", w.metric("lockstep_tasks", "state=running"), 2*partitions)
	expect(t, "members", w.metric("lockstep_group_members"), 1)
	for _, name := range []string{
		"lockstep_cache_hits_total", "lockstep_commit_duration_seconds_sum", "lockstep_round_duration_seconds_count",
		"lockstep_watermark_timestamp_seconds", "kgo_read_bytes_total", "kgo_produce_records_total",
	} {
		expect(t, name+" has moved", w.metric(name) > 0, true)
	}
	_, after := w.get("/metrics")
	expect(t, "series", len(seriesLine.FindAllString(after, -1)), len(seriesLine.FindAllString(before, -1)))
	checkMentions(t, after)
}

// checkMentions finds a metric that the manual lacks, and one that the manual, an alert or a manifest makes up.
func checkMentions(t *testing.T, served string) {
	manual := readFile(t, "docs/operations.md")
	for _, family := range regexp.MustCompile(`# TYPE (lockstep_\w+)`).FindAllStringSubmatch(served, -1) {
		expect(t, family[1]+" is documented", strings.Contains(manual, "`"+family[1]+"`"), true)
	}
	all := manual + readFile(t, "deploy/alerts.yml") + readFile(t, "deploy/dashboard.json") + readFile(t, "deploy/kubernetes/autoscaler.yaml")
	for _, name := range regexp.MustCompile(`lockstep_\w+`).FindAllString(all, -1) {
		if strings.HasPrefix(name, "lockstep_source_") {
			continue // The source's own tests look for those.
		}
		expect(t, name+" is served", strings.Contains(served, "\n"+name+"{") || strings.Contains(served, "# TYPE "+name+" "), true)
	}
}

func TestTwoJobsShareARegistererAndLeaveNothingInIt(t *testing.T) {
	t.Parallel()
	first := newFleet(t)
	registry := prometheus.NewPedanticRegistry()
	workers := []*worker{first.start(processor.Config{Registerer: registry}), fleetOn(t, first.Cluster).start(processor.Config{Registerer: registry})}
	for i, w := range workers {
		w.await(balanced(1, 0))
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		jobs := 0
		for _, family := range families {
			if family.GetName() == "lockstep_ready" {
				jobs = len(family.Metric)
			}
		}
		expect(t, "jobs", jobs, len(workers)-i)
		expect(t, "stopping", w.stop(), nil)
	}
	families, _ := registry.Gather()
	expect(t, "families left", len(families), 0)
}
