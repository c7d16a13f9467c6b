package worker

import (
	"testing"
	"time"
)

func TestAMonitorThatHasStoppedLookingIsUnhealthy(t *testing.T) {
	m := newMonitor(new(process))
	if found := m.unhealthy(); found != "" {
		t.Errorf("at the start: %s", found)
	}
	m.verdict.Store(&healthVerdict{at: time.Now().Add(-2 * wedgedAfter)})
	if m.unhealthy() == "" {
		t.Error("it is still healthy")
	}
}
