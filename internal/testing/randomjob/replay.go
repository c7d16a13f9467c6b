package randomjob

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
)

// Replay is a case and a way to run it: all that it takes to see a failure again.
type Replay struct {
	Schedule Schedule        `json:"schedule"`
	Case     *reference.Case `json:"case"`
}

// Run returns what is wrong with the run, if anything.
func (r Replay) Run(t testing.TB) error {
	answer, err := reference.Solve(r.Case)
	if err != nil {
		return err
	}
	return Run(t, r.Case, answer, r.Schedule)
}

// Shrink returns a smaller replay that fails too.
func (r Replay) Shrink(t testing.TB) Replay {
	r.Case = Shrink(r.Case, func(c *reference.Case) bool { return Replay{r.Schedule, c}.Run(t) != nil })
	return r
}

// String is the replay as JSON.
func (r Replay) String() string {
	schedule, _ := json.Marshal(r.Schedule) // It holds nothing that JSON cannot express.
	return fmt.Sprintf(`{"schedule":%s,"case":%s}`, schedule, r.Case)
}

// Replays returns the ways to run a seed's job: live, as a backfill, with lagging stages, and with crashes. In one of
// those ways each, it also runs across a release, a restore and a rescale.
func Replays(seed uint64) (replays []Replay) {
	released := Generate(seed)
	schedules := []Schedule{{}, {Backfill: true}, {Lag: true, Seed: seed}, {Crashes: true, Lag: seed%3 == 0, Backfill: seed%3 == 1, Seed: seed}}
	for _, schedule := range schedules {
		replays = append(replays, Replay{schedule, withoutRelease(released)})
	}
	restored, rescaled := schedules[2+seed/7%2], schedules[seed/7%4]
	restored.Restore, rescaled.Restore, rescaled.Seed = true, seed/28%3 == 0, seed
	replays = append(replays, Replay{schedules[seed/3%4], released}, Replay{restored, withoutRelease(released)})
	if c := Rescaled(released, seed); c != nil {
		replays = append(replays, Replay{rescaled, c})
	}
	return replays
}
