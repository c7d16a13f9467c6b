package peers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/loop"
)

const (
	// watchedPeers is how many of its neighbours on the ring a worker watches.
	watchedPeers = 2
	peerTimeout  = 2 * time.Second
	// A process that is dying may still accept a connection, so a peer whose connection broke is tried a few times in quick order.
	redials, redialPause = 10, 10 * time.Millisecond
	unreachablePause     = 2 * time.Second
	// unwatchedAfter is how long a worker waits for a peer to connect, before it says that none has.
	unwatchedAfter = 5 * time.Second

	// errWindowsRefused is WSAECONNREFUSED.
	errWindowsRefused = syscall.Errno(10061)
)

// Member is a [coordinator.Member].
type Member interface {
	View() (*coordinator.View, <-chan struct{})
	MissesRound(context.Context, coordinator.Peer, time.Duration) bool
	Remove(context.Context, coordinator.Peer) error
}

// Watcher watches a worker's neighbours.
type Watcher struct {
	Member Member
	Own    *Port
	// KeepsMembership says that this worker has asked not to be watched.
	KeepsMembership bool
	// SessionTimeout is the group's. A silent peer gets a part of it.
	SessionTimeout time.Duration
	Log            *slog.Logger
}

// neighbours are the peers to watch.
func neighbours(view *coordinator.View) (peers []coordinator.Peer) {
	for _, peer := range view.Peers {
		peer.Draining = false // A peer that starts to drain is still the same peer.
		if !peer.KeepMembership && peer.Address != "" && len(peers) < watchedPeers {
			peers = append(peers, peer)
		}
	}
	return peers
}

// Run watches until ctx ends.
func (w Watcher) Run(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	watching := map[coordinator.Peer]context.CancelFunc{}
	var alone <-chan time.Time
	for warned := false; ; {
		view, changed := w.Member.View()
		peers := neighbours(view)
		for peer, cancel := range watching {
			if !slices.Contains(peers, peer) {
				cancel()
				delete(watching, peer)
			}
		}
		for _, peer := range peers {
			if watching[peer] == nil {
				watch, cancel := context.WithCancel(ctx)
				watching[peer] = cancel
				pulses := make(chan struct{}, 1)
				watches.Go(func() { w.watchPeer(watch, peer, pulses) })
				watches.Go(func() { w.watchSilence(watch, peer, pulses) })
			}
		}
		alone = nil
		if view.Members > 1 && !w.KeepsMembership && !warned {
			alone = time.After(unwatchedAfter)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-alone:
			// Peers also hang up on a worker that has lost its membership, which says nothing about its port.
			warned = !w.Own.reached.Load()
			if warned {
				w.Log.Warn("no peer reaches this worker's HTTP port, so fast failover is off and its crash would cost the session timeout: set --http and --advertise", "address", w.Own.Address)
			}
		}
	}
}

// watchPeer passes the peer's pulses on, and removes it if a connection that it had accepted breaks and a new one is refused.
func (w Watcher) watchPeer(ctx context.Context, peer coordinator.Peer, pulses chan<- struct{}) {
	client := &http.Client{Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: peerTimeout}).DialContext, ResponseHeaderTimeout: peerTimeout, DisableKeepAlives: true,
	}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	for quick := 0; ctx.Err() == nil; {
		switch err := w.hold(ctx, client, peer, pulses); {
		case err == nil:
			quick = redials
		case quick > 0 && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errWindowsRefused)):
			w.remove(ctx, peer, "a peer's process is gone")
			return
		case quick > 0:
			quick--
			loop.Sleep(ctx, redialPause)
		default:
			loop.Sleep(ctx, unreachablePause)
		}
	}
}

func (w Watcher) remove(ctx context.Context, peer coordinator.Peer, why string) {
	w.Log.Info(why+"; removing it from the group", "peer", peer.Instance)
	if err := w.Member.Remove(ctx, peer); err != nil && ctx.Err() == nil {
		w.Log.Warn("could not remove the peer; its session will run out", "peer", peer.Instance, "error", err)
	}
}

// hold returns nil when a connection that the peer itself had accepted has ended.
func (w Watcher) hold(ctx context.Context, client *http.Client, peer coordinator.Peer, pulses chan<- struct{}) error {
	query := url.Values{"job": {w.Own.Job}, "instance": {peer.Instance}, pulseQuery: {"1"}}
	target := url.URL{Scheme: "http", Host: peer.Address, Path: Path, RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || resp.Header.Get(instanceHeader) != peer.Instance {
		return fmt.Errorf("%s is not the peer", peer.Address)
	}
	// A peer of the first release sends nothing.
	for received := make([]byte, 64); err == nil; {
		var n int
		if n, err = resp.Body.Read(received); n > 0 {
			loop.Signal(pulses)
		}
	}
	return nil
}
