package peers

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

// removals is a group that only notes whom it is asked to remove.
type removals []string

func (*removals) View() (*coordinator.View, <-chan struct{}) { return nil, nil }

func (*removals) MissesRound(context.Context, coordinator.Peer, time.Duration) bool { return false }

func (r *removals) Remove(_ context.Context, peer coordinator.Peer) error {
	*r = append(*r, peer.Instance)
	return nil
}

func TestOnlyAPeerThatWasReachedAndIsGoneIsRemoved(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		instance string // of whoever listens
		fate     func(*httptest.Server)
		want     removals
	}{
		"its process dies":           {"b", die, removals{"b"}},
		"only its connection breaks": {"b", (*httptest.Server).CloseClientConnections, nil},
		"the port was another's":     {"c", die, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := &Port{Job: "job", Instance: c.instance}
			server := httptest.NewServer(port)
			defer server.Close()
			patience := kafkatest.Timeout
			if c.want == nil {
				patience = time.Second // That nothing happens cannot be waited for.
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			go func() {
				for c.instance == "b" && !port.reached.Load() && ctx.Err() == nil {
					time.Sleep(time.Millisecond)
				}
				c.fate(server)
			}()
			var removed removals
			w := Watcher{Member: &removed, Own: &Port{Job: "job"}, Log: slog.New(slog.DiscardHandler)}
			w.watchPeer(ctx, coordinator.Peer{Instance: "b", Address: server.Listener.Addr().String()}, make(chan struct{}, 1))
			if !slices.Equal(removed, c.want) {
				t.Errorf("removed %v", removed)
			}
		})
	}
}

func TestOnlyAWatcherThatAsksGetsPulses(t *testing.T) {
	for query, want := range map[string]int{"": 0, "&pulse=1": 5} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
			defer cancel()
			answer := httptest.NewRecorder()
			port := &Port{Job: "job", Instance: "b"}
			port.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, "GET", Path+"?job=job&instance=b"+query, nil))
			if answer.Body.Len() != want {
				t.Errorf("with %q came %d pulses, want %d", query, answer.Body.Len(), want)
			}
		})
	}
}

func die(server *httptest.Server) {
	server.Listener.Close()
	server.CloseClientConnections()
}

func TestTheNearestTwoThatMayBeRemovedAreWatched(t *testing.T) {
	got := neighbours(&coordinator.View{Peers: []coordinator.Peer{
		{Instance: "no port"}, {Instance: "static", Address: "s", KeepMembership: true}, {Address: "a", Draining: true}, {Address: "b"}, {Address: "c"},
	}})
	if want := []coordinator.Peer{{Address: "a"}, {Address: "b"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
