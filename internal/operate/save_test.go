package operate

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestAChaseEndsWhenAnotherPassWouldGainNothing(t *testing.T) {
	for name, seconds := range map[string][]float64{
		"a small job":                 {0.1},
		"a large job":                 {100, 10, 1.5, 0.2},
		"distant brokers, many tasks": {20, 5, 5},
		"a job that outruns the read": {30, 40},
	} {
		synctest.Test(t, func(t *testing.T) {
			passes := 0
			err := chase(func() error {
				time.Sleep(time.Duration(seconds[min(passes, len(seconds)-1)] * float64(time.Second)))
				passes++
				return nil
			}, slog.New(slog.DiscardHandler))
			if err != nil || passes != len(seconds) {
				t.Errorf("%s took %d passes, want %d: %v", name, passes, len(seconds), err)
			}
		})
	}
}
