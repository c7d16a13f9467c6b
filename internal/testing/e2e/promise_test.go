package e2e_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/promise"
	"github.com/lockstep-streams/lockstep/processor"
)

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (lockstep_\S+ \S+)$`)
	labelValue = regexp.MustCompile(`(job_name|stage|step|table|le)="[^"]*"`)
)

func TestRoutesAndMetricsAreKept(t *testing.T) {
	t.Parallel()
	w := newFleet(t).start(processor.Config{Pprof: true})
	var routes, metrics []string
	for _, route := range []string{"GET /", "GET /metrics", "GET /healthz", "GET /readyz", "GET /status", "GET /status/job", "GET /status/keys", "GET /debug/pprof/heap", "POST /v1/query"} {
		method, path, _ := strings.Cut(route, " ")
		if code, _ := w.do(w.request(method, path, "")); code != http.StatusNotFound && code != http.StatusMethodNotAllowed {
			routes = append(routes, route)
		}
	}
	promise.Check(t, "routes", routes)

	_, text := w.get("/metrics")
	for _, family := range typeLine.FindAllStringSubmatch(text, -1) {
		metrics = append(metrics, family[1])
	}
	for _, series := range seriesLine.FindAllStringSubmatch(text, -1) {
		metrics = append(metrics, labelValue.ReplaceAllString(series[1], "$1"))
	}
	promise.Check(t, "metrics", metrics)
}
