package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/coordinator/internal/group"
)

// Config configures a [Member]. Group, Instance and Report are required.
type Config struct {
	Group string
	// Instance is this process's group.instance.id. One that restarts with the same id, within its session, gets its
	// tasks back at once.
	Instance string
	// Client says how to connect. The member makes a client of its own, so that heartbeats queue behind nothing.
	Client            []kgo.Opt
	SessionTimeout    time.Duration // 10 s if zero
	HeartbeatInterval time.Duration // 100 ms if zero

	// Features names the forms of data that this build reads. [View.Features] lists those that all members read.
	Features []string
	// Outline, if set, is a short name for what this build reads and stores. Members of two outlines never own tasks
	// at the same time: see [View.Waiting].
	Outline string
	// ExcludeFirstRelease keeps this member and the workers of Lockstep's first release, which know nothing of
	// features, out of one group. The broker refuses whichever comes second.
	ExcludeFirstRelease bool

	// Report is called once for each join, with the current view, and must not block. Like OnRound it runs on the
	// member's goroutine, and may be called before Join has returned.
	Report func(current *View) Report
	// OnRound, if set, is told of the end of each round, and how long this member spent in it.
	OnRound func(view *View, took time.Duration)
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Member is one process's membership of a group.
type Member struct {
	client *kgo.Client
	cfg    Config
	wake   chan struct{}
	warned time.Time // when a failure was last logged; only run uses it

	stop    context.CancelFunc
	stopped chan struct{}
	err     error // set before stopped is closed

	mu      sync.Mutex
	machine *group.Machine
	view    *View
	changed chan struct{}
}

// Join returns at once, with a member that joins the group in the background and owns nothing yet.
//
// The member stays in the group until ctx ends, or [Member.Leave] or [Member.Close] is called. It retries whatever
// may pass, and joins again if it was removed. For anything else it stops: see [Member.Wait].
func Join(ctx context.Context, cfg Config) (*Member, error) {
	if cfg.Group == "" || cfg.Instance == "" || cfg.Report == nil {
		return nil, errors.New("a group member needs a Group, an Instance and a Report")
	}
	client, err := kgo.NewClient(append(slices.Clone(cfg.Client), joinOnce())...)
	if err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	m := &Member{
		client: client, cfg: cfg, wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		view: &View{}, changed: make(chan struct{}),
		machine: group.NewMachine(group.MachineConfig{
			Group: cfg.Group, Instance: cfg.Instance, FirstTicket: rand.Uint64N(1 << 48),
			SessionTimeout: cfg.SessionTimeout, HeartbeatInterval: cfg.HeartbeatInterval,
			Features: slices.Clone(cfg.Features), Outline: cfg.Outline, ExcludeFirstRelease: cfg.ExcludeFirstRelease,
		}),
	}
	ctx, m.stop = context.WithCancel(ctx)
	go func() {
		defer close(m.stopped)
		m.err = m.run(ctx)
	}()
	return m, nil
}

// Wait returns when the member has stopped: with an [*Error] if it had to, or nil if it was asked to.
func (m *Member) Wait() error {
	<-m.stopped
	return m.err
}

// View returns the current view, which is never nil, and a channel that is closed when there is a newer one. A reader
// may miss views, so it must act on the whole of each.
func (m *Member) View() (*View, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view, m.changed
}

// Release gives up a task whose work is committed, unless the tenure has ended already. The task leaves the view at
// once, and the member asks for a round when it holds no more revoked tasks.
func (m *Member) Release(task TaskID, tenure Tenure) {
	m.tell(func() { m.machine.Release(group.TaskID(task), group.Tenure(tenure)) })
}

// RequestRound asks for a round that sees a [Report] made after this call. Several requests may share one round.
func (m *Member) RequestRound(cause Cause) {
	m.tell(func() { m.machine.RequestRound(string(cause)) })
}

// Remove takes a dead peer out of the group, so that its tasks need not wait for its session to end. A peer that is
// gone already, or has been replaced by its restart, is no error. One that is alive loses its tasks and joins again.
func (m *Member) Remove(ctx context.Context, peer Peer) error {
	if err := m.leave(ctx, m.machine.Removal(group.Peer(peer))); err != nil {
		return fmt.Errorf("removing %q from group %q: %w", peer.Instance, m.cfg.Group, err)
	}
	m.RequestRound(CauseFailover)
	return nil
}

// Leave stops the member and takes it out of the group, so that others get its tasks at once. Commit their work first,
// and call Close afterwards.
func (m *Member) Leave(ctx context.Context) error {
	m.stop()
	<-m.stopped
	var req *kmsg.LeaveGroupRequest
	m.step(func() { req = m.machine.Leave() })
	if err := m.leave(ctx, req); err != nil {
		return fmt.Errorf("leaving group %q: %w", m.cfg.Group, err)
	}
	return nil
}

// Close stops the member and frees its client. Unless it has left, it stays in the group until its session ends, and
// its tasks wait for a restart.
func (m *Member) Close() {
	m.stop()
	<-m.stopped
	m.client.Close()
}

func (m *Member) leave(ctx context.Context, req *kmsg.LeaveGroupRequest) error {
	if req == nil {
		return nil
	}
	resp, err := req.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	code := resp.ErrorCode
	for _, member := range resp.Members {
		code = cmp.Or(code, member.ErrorCode)
	}
	if err = kerr.ErrorForCode(code); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.GroupIDNotFound) {
		return nil
	}
	return err
}
