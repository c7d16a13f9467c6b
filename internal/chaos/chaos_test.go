package chaos

import (
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/internal/kafkatest"
)

// weather strikes a job once with each kind of fault.
func weather(f *fleet) {
	s := newStorm(f, 2*time.Second)
	for range workerFaults {
		s.next()
	}
	f.finish()
	f.checkChangelog()
}

func TestLedgerSurvivesEveryFault(t *testing.T) {
	t.Parallel()
	for _, standbys := range []string{"0", "1"} {
		t.Run("standbys="+standbys, func(t *testing.T) {
			t.Parallel()
			weather(newFleet(t, kafkatest.Start(t), ledgerJob, 6, "--standbys", standbys))
		})
	}
}
