package peers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/loop"
)

// witness is a group that notes when it is asked for what.
type witness struct {
	began     time.Time
	peerJoins bool

	mu    sync.Mutex
	asked []string
}

func (w *witness) note(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, what+" at "+time.Since(w.began).Round(pulseEvery/2).String())
}

func (*witness) View() (*coordinator.View, <-chan struct{}) { return &coordinator.View{}, nil }

func (w *witness) MissesRound(ctx context.Context, _ coordinator.Peer, patience time.Duration) bool {
	w.note("round")
	return !w.peerJoins && loop.Sleep(ctx, patience)
}

func (w *witness) Remove(context.Context, coordinator.Peer) error {
	w.note("removal")
	return nil
}

func TestWhatSilenceLeadsTo(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		pulses    []time.Duration // when they come; a minute of silence follows
		peerJoins bool
		session   time.Duration
		want      []string
	}{
		"a peer of the first release": {},
		"a frozen peer":               {pulses: []time.Duration{0}, session: 10 * time.Second, want: []string{"round at 1s", "removal at 1.7s"}},
		"a short session":             {pulses: []time.Duration{0}, session: time.Second, want: []string{"round at 900ms", "removal at 1.5s"}},
		"a long session":              {pulses: []time.Duration{0}, session: time.Minute, want: []string{"round at 6s", "removal at 10s"}},
		"a slow peer":                 {pulses: []time.Duration{0, 750 * ms, 1550 * ms}, peerJoins: true, want: []string{"round at 2.5s"}},
		"one that wakes in time":      {pulses: []time.Duration{0, 1400 * ms}, want: []string{"round at 900ms", "round at 2.3s", "removal at 2.9s"}},
		"a link that is cut twice":    {pulses: []time.Duration{0, 30 * time.Second}, peerJoins: true, want: []string{"round at 900ms", "round at 30.9s"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			group, pulses := &witness{began: time.Now(), peerJoins: c.peerJoins}, make(chan struct{}, 1)
			for _, at := range c.pulses {
				time.AfterFunc(at, func() { loop.Signal(pulses) })
			}
			ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
			defer cancel()
			Watcher{Member: group, SessionTimeout: c.session, Log: slog.New(slog.DiscardHandler)}.watchSilence(ctx, coordinator.Peer{}, pulses)
			if !slices.Equal(group.asked, c.want) {
				t.Errorf("%s: got %q, want %q", name, group.asked, c.want)
			}
		})
	}
}
