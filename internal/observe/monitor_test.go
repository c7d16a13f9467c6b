package observe

import (
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/status"
)

func watching(worker *Snapshot) *Monitor {
	return NewMonitor(Config{Plan: new(graph.Plan), StuckAfter: 2 * status.SampleEvery, Look: func() *Snapshot { return worker }})
}

// ownerOfOne returns a worker whose one task is at offset 10 of 25.
func ownerOfOne() (*Snapshot, *Running) {
	running := &Running{Inputs: []Input{{Topic: "in", Committed: 10, Ends: fetch.Ends{High: 25}}}}
	view := &coordinator.View{MemberID: "m", Members: 1, Owned: map[coordinator.TaskID]coordinator.Ownership{{Stage: "main"}: {Tenure: 1}}}
	return &Snapshot{View: view, Tasks: []Task{{Status: status.Task{Stage: "main"}, Running: running}}}, running
}

func TestAMonitorThatHasStoppedLookingIsUnhealthy(t *testing.T) {
	m := watching(nil)
	if found := m.Unhealthy(); found != "" {
		t.Errorf("at the start: %s", found)
	}
	m.verdict.Store(&healthVerdict{at: time.Now().Add(-2 * wedgedAfter)})
	if m.Unhealthy() == "" {
		t.Error("it is still healthy")
	}
}

func TestATaskWithLagStallsUntilItCommits(t *testing.T) {
	worker, running := ownerOfOne()
	m := watching(worker)
	lookAgain := func(passed time.Duration) status.Task {
		m.watch(time.Now(), passed)
		return m.tasks(worker, time.Now())[0]
	}
	lookAgain(status.SampleEvery)
	if got := lookAgain(status.SampleEvery); got.Lag != 15 || got.StalledSeconds != status.SampleEvery.Seconds() {
		t.Errorf("after one look without a commit: %+v", got)
	}
	if got := lookAgain(time.Hour); got.StalledSeconds != 3*status.SampleEvery.Seconds() {
		t.Errorf("a frozen hour counted as a stall: %+v", got)
	}
	running.Inputs[0].Committed++
	if got := lookAgain(status.SampleEvery); got.Lag != 14 || got.StalledSeconds != 0 {
		t.Errorf("after a commit: %+v", got)
	}
}

func TestADiskThatTakesNoWriteIsUnhealthy(t *testing.T) {
	worker, running := ownerOfOne()
	m := watching(worker)
	running.Saving = true
	for range 3 {
		m.watch(time.Now(), status.SampleEvery)
	}
	if m.Unhealthy() == "" {
		t.Error("a checkpoint has waited for longer than a call may take, and the worker is healthy")
	}
	running.Saved++
	m.watch(time.Now(), status.SampleEvery)
	if found := m.Unhealthy(); found != "" {
		t.Errorf("after a write: %s", found)
	}
}

func TestAWorkerThatWasReadyStaysSoWhileItTakesOnTasks(t *testing.T) {
	worker, running := ownerOfOne()
	m := watching(worker)
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { worker.Tasks[0].Running = nil }, "restoring task main/0"},
		{func() { worker.Tasks[0].Running = running }, ""},
		{func() { worker.Tasks[0].Running = nil }, ""},
		{func() { worker.Draining = true }, "draining"},
	} {
		step.change()
		if got := m.Unready(); got != step.want {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
}
