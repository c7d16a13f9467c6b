package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const liveTasks = 6

// liveGroup is a group on the brokers in LOCKSTEP_TEST_BROKERS, or else on an embedded one.
type liveGroup struct {
	testing.TB
	brokers []string
	name    string
	admin   *kadm.Client
}

func newLiveGroup(t testing.TB) *liveGroup {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	g := &liveGroup{TB: t, name: "member-test-" + rand.Text()}
	if brokers := os.Getenv("LOCKSTEP_TEST_BROKERS"); brokers != "" {
		g.brokers = strings.Split(brokers, ",")
	} else {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(cluster.Close)
		g.brokers = cluster.ListenAddrs()
	}
	g.admin = kadm.NewClient(g.client())
	t.Cleanup(func() { _, _ = g.admin.DeleteGroup(context.Background(), g.name) })
	return g
}

func (g *liveGroup) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(g.brokers...))...)
	if err != nil {
		g.Fatal(err)
	}
	g.Cleanup(client.Close)
	return client
}

// liveWorker has a warm copy of whatever it is told to run or follow, and releases revoked tasks at once.
type liveWorker struct {
	*Member
	stop  func() error
	ended chan struct{}
}

func (g *liveGroup) start(instance string, edits ...func(*Config)) *liveWorker {
	w := &liveWorker{ended: make(chan struct{})}
	cfg := Config{Group: g.name, Instance: instance, SessionTimeout: 30 * time.Second, Client: []kgo.Opt{kgo.SeedBrokers(g.brokers...)}, Report: func(view *View) Report {
		report := Report{Stages: []Stage{{"main", []string{g.name}, liveTasks, true}}, Copies: map[TaskID]Copy{}}
		for _, task := range slices.Concat(view.Standby, view.Warming) {
			report.Copies[task] = Copy{100, true}
		}
		for task := range view.Owned {
			report.Copies[task] = Copy{100, true}
		}
		return report
	}}
	for _, edit := range edits {
		edit(&cfg)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	w.Member, err = Join(ctx, cfg)
	if err != nil {
		g.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { err = w.Wait(); close(w.ended) })
	running.Go(func() { w.obey(ctx) })
	w.stop = func() error { cancel(); running.Wait(); return err }
	g.Cleanup(func() {
		_ = w.stop()
		if err := w.Leave(context.Background()); err != nil {
			g.Error(err)
		}
		w.Close()
	})
	return w
}

func (w *liveWorker) obey(ctx context.Context) {
	for ctx.Err() == nil {
		view, changed := w.View()
		if len(view.Warming) > 0 {
			w.RequestRound(CauseWarm)
		}
		for task, held := range view.Owned {
			if held.Revoked {
				w.Release(task, held.Tenure)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// await is bounded well below the session timeout, so that no test passes by sitting one out.
func (g *liveGroup) await(w *liveWorker, ok func(*View) bool) *View {
	g.Helper()
	for limit := time.After(20 * time.Second); ; {
		view, changed := w.View()
		if ok(view) {
			return view
		}
		select {
		case <-changed:
		case <-w.ended:
			g.Fatalf("the member stopped: %v", w.stop())
		case <-limit:
			g.Fatalf("still waiting, with view %+v", view)
		}
	}
}

func (g *liveGroup) failure(w *liveWorker) error {
	select {
	case <-w.ended:
	case <-time.After(20 * time.Second):
	}
	return w.stop()
}

func owns(n int) func(*View) bool { return func(v *View) bool { return len(v.Owned) == n } }

func (g *liveGroup) pair() (a, b *liveWorker) {
	a = g.start("a")
	g.await(a, owns(liveTasks))
	b = g.start("b")
	last := g.await(b, owns(liveTasks/2))
	g.await(a, func(v *View) bool { return v.Generation >= last.Generation })
	return a, b
}

func TestScaleOutKeepsTenuresAndShowsInKafkaTools(t *testing.T) {
	g := newLiveGroup(t)
	a := g.start("a")
	before := g.await(a, owns(liveTasks))
	last := g.await(g.start("b"), owns(liveTasks/2))
	for task, held := range g.await(a, func(v *View) bool { return v.Generation >= last.Generation }).Owned {
		if held != before.Owned[task] {
			t.Errorf("%v stayed, but went from %v to %v", task, before.Owned[task], held)
		}
	}
	groups, err := g.admin.DescribeGroups(t.Context(), g.name)
	if err != nil {
		t.Fatal(err)
	}
	described := groups[g.name]
	if got := described.AssignedPartitions()[g.name]; len(described.Members) != 2 || len(got) != liveTasks {
		t.Errorf("described %d members with partitions %v", len(described.Members), got)
	}
}

func TestLeaveHandsTasksOver(t *testing.T) {
	g := newLiveGroup(t)
	a, b := g.pair()
	if err := errors.Join(a.stop(), a.Leave(t.Context())); err != nil {
		t.Fatal(err)
	}
	g.await(b, owns(liveTasks))
}

func TestOnlyAPeerThatHasStoppedMissesARound(t *testing.T) {
	g := newLiveGroup(t)
	a, b := g.pair()
	before, _ := a.View()
	if a.MissesRound(t.Context(), before.Peers[0], 15*time.Second) {
		t.Fatal("a live peer missed the round")
	}
	if after, _ := a.View(); after.Generation <= before.Generation || !maps.Equal(after.Owned, before.Owned) {
		t.Fatalf("the view went from %+v to %+v", before, after)
	}
	if err := b.stop(); err != nil {
		t.Fatal(err)
	}
	if !a.MissesRound(t.Context(), before.Peers[0], 300*time.Millisecond) {
		t.Fatal("a stopped peer joined the round")
	}
}

func TestRemovedPeerLosesItsTasksAndComesBack(t *testing.T) {
	g := newLiveGroup(t)
	a, b := g.pair()
	seenByA, _ := a.View()
	before, _ := b.View()
	if err := a.Remove(t.Context(), seenByA.Peers[0]); err != nil {
		t.Fatal(err)
	}
	after := g.await(b, func(v *View) bool { return v.MemberID != before.MemberID && len(v.Owned) == liveTasks/2 })
	for task, held := range after.Owned {
		if held.Tenure == before.Owned[task].Tenure {
			t.Errorf("%v kept its tenure across member ids", task)
		}
	}
}

func TestRestartTakesItsPlaceAndSurvivesALateRemoval(t *testing.T) {
	for _, restarted := range []int{0, 1} {
		t.Run([]string{"leader", "follower"}[restarted], func(t *testing.T) {
			g := newLiveGroup(t)
			a, b := g.pair()
			old, other := []*liveWorker{a, b}[restarted], []*liveWorker{b, a}[restarted]
			before, _ := other.View()
			_ = old.stop()
			fresh := g.start(old.cfg.Instance)
			back := g.await(fresh, func(v *View) bool { return v.Generation > before.Generation && len(v.Owned) == liveTasks/2 })
			if err := other.Remove(t.Context(), before.Peers[0]); err != nil {
				t.Fatal(err)
			}
			if v := g.await(fresh, func(v *View) bool { return v.Generation > back.Generation }); v.MemberID != back.MemberID {
				t.Errorf("removing %s cost %s its membership", before.Peers[0].MemberID, back.MemberID)
			}
		})
	}
}

func TestTwinStopsTheOlderProcess(t *testing.T) {
	g := newLiveGroup(t)
	older := g.start("a")
	g.await(older, owns(liveTasks))
	newer := g.start("a")
	if err := g.failure(older); !errors.Is(err, ErrTwin) {
		t.Fatalf("got %v", err)
	}
	g.await(newer, owns(liveTasks))
}

func TestInvalidSessionTimeoutIsFatal(t *testing.T) {
	g := newLiveGroup(t)
	w := g.start("a", func(cfg *Config) { cfg.SessionTimeout = 100 * time.Hour })
	if err := g.failure(w); !errors.Is(err, kerr.InvalidSessionTimeout) || !strings.Contains(err.Error(), "session timeout") {
		t.Fatalf("got %v", err)
	}
}

func TestGroupOfOtherConsumersIsFatal(t *testing.T) {
	g := newLiveGroup(t)
	if _, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, g.name); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = g.admin.DeleteTopic(context.Background(), g.name) })
	joined := make(chan struct{})
	announce := sync.OnceFunc(func() { close(joined) })
	g.client(kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.name), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { announce() }))
	select {
	case <-joined:
	case <-time.After(20 * time.Second):
		t.Fatal("the other consumer did not join")
	}
	if err := g.failure(g.start("a")); !errors.Is(err, kerr.InconsistentGroupProtocol) {
		t.Fatalf("got %v", err)
	}
}

// BenchmarkFailover times how long it takes from the removal of a dead peer until its tasks are granted. The third
// member learns of the round from its heartbeat.
func BenchmarkFailover(b *testing.B) {
	g := newLiveGroup(b)
	survivor, _ := g.pair()
	for i := range b.N {
		b.StopTimer()
		victim := g.start(fmt.Sprint("c", i))
		last := g.await(victim, owns(liveTasks/3))
		g.await(survivor, func(v *View) bool { return v.Generation >= last.Generation })
		_ = victim.stop()
		b.StartTimer()
		if err := survivor.Remove(b.Context(), Peer{MemberID: last.MemberID}); err != nil {
			b.Fatal(err)
		}
		g.await(survivor, owns(liveTasks/2))
	}
	b.StopTimer()
}

// BenchmarkHandover times how long a task that moves has no owner: from its revocation until it is granted.
func BenchmarkHandover(b *testing.B) {
	g := newLiveGroup(b)
	g.pair()
	for i := range b.N {
		b.StopTimer()
		taker := g.start(fmt.Sprint("c", i))
		g.await(taker, func(v *View) bool { return len(v.Standby)+len(v.Owned) > 0 })
		b.StartTimer()
		g.await(taker, owns(liveTasks/3))
		b.StopTimer()
		if err := errors.Join(taker.stop(), taker.Leave(b.Context())); err != nil {
			b.Fatal(err)
		}
	}
}
