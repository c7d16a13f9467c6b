package observe

import (
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
)

// wedgedAfter is how long the monitor may go without completing a look. It takes every task's lock, so a deadlock stops it.
const wedgedAfter = time.Minute

// healthVerdict is what the monitor found at its last look.
type healthVerdict struct {
	at      time.Time
	trouble string
}

// Unhealthy names what only a restart can mend. Restoring, and waiting for brokers, are not such things.
func (m *Monitor) Unhealthy() string {
	if worker := m.config.Look(); worker != nil && worker.Stopping {
		return "the worker is stopping on an error: see its log"
	}
	verdict := m.verdict.Load()
	if time.Since(verdict.at) > wedgedAfter {
		return "the worker has not responded to its own monitor for a minute"
	}
	return verdict.trouble
}

// Unready says why a rolling restart should not go on to the next worker. Once the worker has caught up, tasks that
// it gains later do not count: one peer's death would otherwise take all the others out of a load balancer.
func (m *Monitor) Unready() string { return m.unready(m.config.Look()) }

func (m *Monitor) unready(worker *Snapshot) string {
	switch {
	case worker == nil:
		m.wasReady.Store(false)
		return "starting"
	case worker.Stopping:
		return "stopping"
	case worker.Draining:
		return "draining"
	case worker.View.MemberID == "" || worker.View.Members == 0:
		return "joining the group"
	case worker.Unchecked:
		return "checking this build against the job"
	case m.wasReady.Load():
		return ""
	default:
		behind := worker.catchingUp()
		m.wasReady.CompareAndSwap(false, behind == "")
		return behind
	}
}

// catchingUp names a task that the group has given the worker, and that it has not caught up with.
func (s *Snapshot) catchingUp() string {
	running, warm := map[coordinator.TaskID]bool{}, map[coordinator.TaskID]bool{}
	for _, t := range s.Tasks {
		running[t.id()], warm[t.id()] = t.Running != nil, t.Status.Warm
	}
	for id, owned := range s.View.Owned {
		if !running[id] && !owned.Revoked && !s.Finished[id.Stage] {
			return "restoring task " + id.String()
		}
	}
	for _, id := range slices.Concat(s.View.Warming, s.View.Standby) {
		if !warm[id] && !s.Finished[id.Stage] {
			return "warming task " + id.String()
		}
	}
	return ""
}
