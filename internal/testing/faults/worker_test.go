package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest/proxy"
	"github.com/lockstep-streams/lockstep/processor"
)

// A worker runs a job in the test's process, behind a proxy of its own.
type worker struct {
	*scene
	name     string
	job      *processor.Job
	config   processor.Config
	proxy    *proxy.Proxy
	registry *prometheus.Registry
	log      kafkatest.LogBuffer

	mayStop bool
	cancel  context.CancelFunc
	ended   chan struct{}
	err     error
}

// prepare returns a worker that has yet to run, so that its configuration can be changed and faults laid.
func (s *scene) prepare(job *processor.Job) *worker {
	w := &worker{scene: s, job: job, proxy: s.Proxy(), registry: prometheus.NewRegistry(), ended: make(chan struct{})}
	w.config = processor.Config{
		Brokers: w.proxy.Brokers(), Job: s.job, StateDir: s.t.TempDir(), Memory: 16 << 20, SessionTimeout: 30 * time.Second,
		Logger: slog.New(slog.NewTextHandler(&w.log, nil)), Registerer: w.registry,
	}
	return w
}

func (s *scene) start(job *processor.Job) *worker { return s.prepare(job).run() }

// successor prepares a worker with the same directory and instance id.
func (w *worker) successor(job *processor.Job) *worker {
	next := w.prepare(job)
	next.config.StateDir, next.config.InstanceID = w.config.StateDir, w.config.InstanceID
	return next
}

func (w *worker) restart() *worker { return w.successor(w.job).run() }

func (w *worker) run() *worker {
	w.name, w.workers = fmt.Sprintf("worker %c", 'A'+len(w.workers)), append(w.workers, w)
	ctx, cancel := context.WithCancel(w.t.Context())
	w.cancel = cancel
	go func() {
		defer close(w.ended)
		w.err = w.job.Run(ctx, w.config)
	}()
	context.AfterFunc(w.t.Context(), w.proxy.Heal)
	w.t.Cleanup(func() {
		kafkatest.Receive(w.t, w.name+" to stop", w.ended)
		if w.t.Failed() {
			w.t.Logf("%s returned %v, and logged:\n%s", w.name, w.err, &w.log)
		}
	})
	return w
}

func closed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func (w *worker) stopped() bool { return closed(w.ended) }

func (w *worker) result() error {
	w.t.Helper()
	w.mayStop = true
	w.until(w.name+" has stopped", w.stopped)
	return w.err
}

func (w *worker) stop() {
	w.t.Helper()
	w.cancel()
	w.must(w.result())
}

// refuses waits for the worker to stop with one line that holds all of the parts.
func (w *worker) refuses(parts ...string) {
	w.t.Helper()
	err := w.result()
	if err == nil || strings.Contains(err.Error(), "\n") {
		w.t.Fatalf("%s returned %q, want an error of one line", w.name, err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			w.t.Errorf("%s returned %q, which lacks %q", w.name, err, part)
		}
	}
}

func (w *worker) logged(text string) bool { return strings.Contains(w.log.String(), text) }

func (w *worker) awaitLog(pattern string) (match []string) {
	w.t.Helper()
	w.until(w.name+" logs "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(w.log.String())
		return match != nil
	})
	return match
}

func (w *worker) instance() string { return w.awaitLog(`instance=(\S+)`)[1] }

func (w *worker) metric(name string, labels ...string) int {
	w.t.Helper()
	families, err := w.registry.Gather()
	w.must(err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		w.must(err)
	}
	sum, err := kafkatest.SumMetric(text.String(), name, labels...)
	if err != nil {
		w.t.Fatalf("%s, which returned %v: %v", w.name, w.err, err)
	}
	return int(sum)
}

func (w *worker) commits(outcome string) int {
	w.t.Helper()
	return w.metric("lockstep_commits_total", "outcome="+outcome)
}

func (w *worker) failedCommits() int { return w.commits("aborted") + w.commits("unknown") }

func (w *worker) requireNoAborts() {
	w.t.Helper()
	if n := w.failedCommits(); n > 0 {
		w.t.Errorf("%d commits of %s failed, want none", n, w.name)
	}
}

type taskStatus struct {
	Stage, State, Waiting string
	TimeAwaits            string `json:"time_awaits"`
	Calls                 []callsStatus
}

type callsStatus struct {
	Step                   string
	InFlight               int `json:"in_flight"`
	Waiting, Ended, Failed int
}

var servingAt = regexp.MustCompile(`http(?:://|=)(127\.0\.0\.1:\d+)\D`)

// status is the answer to /status, or nil from a worker that does not serve it.
func (w *worker) status() []byte {
	address := servingAt.FindStringSubmatch(w.log.String())
	if address == nil {
		return nil
	}
	client := http.Client{Timeout: kafkatest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address[1] + "/status")
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil
	}
	return body
}

func (w *worker) tasks() []taskStatus {
	w.t.Helper()
	w.awaitLog(servingAt.String())
	body := w.status()
	if body == nil {
		return nil // It has stopped, which the scene reports.
	}
	var status struct{ Tasks []taskStatus }
	w.must(json.Unmarshal(body, &status))
	return status.Tasks
}

func (w *worker) count(state string) int {
	return len(slices.DeleteFunc(w.tasks(), func(t taskStatus) bool { return t.State != state }))
}

func (w *worker) awaitTasks(n int, state string) {
	w.t.Helper()
	w.until(fmt.Sprintf("%s has %d tasks in the state %s", w.name, n, state), func() bool { return w.count(state) == n })
}

// waitsFor waits until one of the worker's tasks says that it is held up, in these words.
func (w *worker) waitsFor(reason string) {
	w.t.Helper()
	w.eventually(func() error {
		tasks := w.tasks()
		if !slices.ContainsFunc(tasks, func(t taskStatus) bool { return strings.Contains(t.Waiting, reason) }) {
			return fmt.Errorf("no task of %s waits for %q: %+v", w.name, reason, tasks)
		}
		return nil
	})
}

func (w *worker) inject(rule proxy.Rule) *proxy.Fault {
	fault := w.proxy.Inject(rule)
	context.AfterFunc(w.t.Context(), fault.Release)
	return fault
}

func (w *worker) always(key kmsg.Key, action proxy.Action) *proxy.Fault {
	return w.inject(proxy.Rule{Key: key, Count: proxy.Always, Action: action})
}

func (w *worker) hold(key kmsg.Key) *proxy.Fault { return w.always(key, proxy.HoldRequest()) }

// observe counts requests, and lets them pass.
func (w *worker) observe(key kmsg.Key) *proxy.Fault { return w.always(key, proxy.Action{}) }

func (s *scene) struck(fault *proxy.Fault) {
	s.t.Helper()
	s.until("the fault strikes", func() bool { return closed(fault.Struck()) })
}

// deafen keeps a worker from hearing of its group until hear is called. Join is struck when it tries to join again.
func (w *worker) deafen() (join *proxy.Fault, hear func()) {
	heartbeat, join := w.hold(kmsg.Heartbeat), w.hold(kmsg.JoinGroup)
	w.struck(heartbeat)
	return join, func() {
		heartbeat.Release()
		join.Release()
	}
}

// fetchOf matches the requests that read a topic.
func (s *scene) fetchOf(topic string) func(kmsg.Request) bool {
	id := s.info(topic).ID
	return func(req kmsg.Request) bool {
		return slices.ContainsFunc(req.(*kmsg.FetchRequest).Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == id })
	}
}

// underBothVersions runs a test with the cluster's own transaction version, and with the first.
func underBothVersions(t *testing.T, test func(t *testing.T, choose func(*proxy.Proxy))) {
	t.Parallel()
	t.Run("native", func(t *testing.T) { test(t, func(*proxy.Proxy) {}) })
	t.Run("version 1", func(t *testing.T) { test(t, (*proxy.Proxy).HideTransactionVersion) })
}
