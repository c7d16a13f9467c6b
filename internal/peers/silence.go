package peers

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/loop"
)

const (
	// A peer may be silent for this part of a session, and for leastPatience in any case.
	sessionShare  = 6
	leastPatience = 1500 * time.Millisecond
)

// patience returns how long a peer's pulses may stop, and how long it then has to join a round.
func (w Watcher) patience() (forPulse, forRound time.Duration) {
	whole := max(leastPatience, w.SessionTimeout/sessionShare)
	return whole * 3 / 5, whole * 2 / 5
}

// watchSilence removes a peer whose pulses stop, unless it joins a round. One that does is working, and only the link
// to it has failed. It is left alone until it has been heard again, so a broken link costs one round.
func (w Watcher) watchSilence(ctx context.Context, peer coordinator.Peer, pulses <-chan struct{}) {
	forPulse, forRound := w.patience()
	var calls sync.WaitGroup
	defer calls.Wait()
	awaitPulse(ctx, pulses)
	for awaitSilence(ctx, pulses, forPulse) {
		silent, heard := context.WithCancel(ctx)
		calls.Go(func() { w.callRoll(silent, peer, forRound) })
		awaitPulse(ctx, pulses)
		heard()
	}
}

// callRoll gives up when ctx ends, as it does if the peer is heard again.
func (w Watcher) callRoll(ctx context.Context, peer coordinator.Peer, patience time.Duration) {
	w.Log.Info("a peer has gone silent; holding a round to see whether it joins", "peer", peer.Instance)
	if w.Member.MissesRound(ctx, peer, patience) {
		w.remove(ctx, peer, "a peer is silent and has missed a round")
		return
	}
	if view, _ := w.Member.View(); ctx.Err() == nil && slices.Contains(neighbours(view), peer) {
		w.Log.Warn("a peer reaches the brokers but not this worker, so it stays; check the network between them", "peer", peer.Instance, "address", peer.Address)
	}
}

func awaitPulse(ctx context.Context, pulses <-chan struct{}) {
	select {
	case <-pulses:
	case <-ctx.Done():
	}
}

// awaitSilence returns true once no pulse has come for so long. It adds up short sleeps instead of reading the clock,
// so that time in which this process was itself frozen or starved hardly counts.
func awaitSilence(ctx context.Context, pulses <-chan struct{}, limit time.Duration) bool {
	const step = pulseEvery / 2
	for silence := time.Duration(0); silence < limit; {
		if !loop.Sleep(ctx, step) {
			return false
		}
		select {
		case <-pulses:
			silence = 0
		default:
			silence += step
		}
	}
	return true
}
