package group

import (
	"cmp"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	protocolType = "consumer"
	// The broker admits a member only if it shares a protocol name with all the others. Both names carry the same
	// metadata. The first release knows only the first, so a member that offers only the second never meets it.
	firstProtocol  = "lockstep"
	secondProtocol = "lockstep-2"

	defaultSessionTimeout = 10 * time.Second
	// Members learn of a round from a heartbeat, so its interval is part of every pause.
	defaultHeartbeat = 100 * time.Millisecond
	// While a task is between owners, members poll faster: for hurrySpan, and as a group at most hurryRate times a second.
	hurryInterval = 5 * time.Millisecond
	hurrySpan     = time.Second
	hurryRate     = 4000
	// A member that has been alone for aloneAfter polls slower. Only a newcomer can start a round, and no task waits for that.
	aloneAfter  = 2 * time.Second
	aloneFactor = 5
)

// MachineConfig configures a [Machine].
type MachineConfig struct {
	Group, Instance     string
	SessionTimeout      time.Duration // 10 s if zero
	HeartbeatInterval   time.Duration // 100 ms if zero
	FirstTicket         uint64        // random, so that no earlier process with this instance id used the same tickets
	Assignor            Assignor      // Assign if nil
	Features            []string      // those that this member reads
	Outline             string        // see [runningOutline]
	ExcludeFirstRelease bool          // never share a group with a member of the first release
}

type phase uint8

const (
	mustJoin  phase = iota // a join is due, once any backoff has passed
	reporting              // the join waits for the worker's report
	joining                // the join is with the broker, which parks it until every member has joined
	syncing                // a generation was entered, and its assignment is not yet known
	stable                 // the view is that of the last generation entered; heartbeats watch for the next round
)

// Machine is one member's part of the group protocol. Events go in through its methods, each with the time if it
// matters. After any of them the driver calls Next, and does what it says, until it says to wait.
type Machine struct {
	cfg MachineConfig
	membership
	phase           phase
	joined          Subscription    // what the last join said
	copies          map[TaskID]Copy // as the worker reported them for it
	leader          bool
	leaderID        string       // empty if the broker named none
	wanted          string       // the cause for a round that no join has carried yet
	cause           string       // the cause of the round under way, if this member asked for it
	outbox          kmsg.Request // made, and not yet handed to the driver
	awaited         kmsg.Request // the only request whose answer still counts
	fatal           error
	backoff         backoff.ExponentialBackOff
	attendance      attendance
	unansweredJoins int // joins without a member id that got no answer, and may yet reach the broker

	sendAt      time.Time // of the next join or heartbeat
	excludedAt  time.Time // since when the group has had no protocol in common with this member
	roundBegan  time.Time
	stableSince time.Time
	hurryUntil  time.Time
	roundAt     time.Time // when the leader asks for a round, if none has come by then
	roundAtFor  string
}

// Action is what a Machine wants done. At most one of Err, Request and NeedReport is set. With none, the driver
// waits for an event, or until Wake unless that is zero.
type Action struct {
	Err        error        // the member must stop
	Request    kmsg.Request // send it to the group's coordinator, and call Answered whatever comes of it
	Timeout    time.Duration
	NeedReport bool // call Reported
	Wake       time.Time
}

// NewMachine returns a member that is about to join.
func NewMachine(cfg MachineConfig) *Machine {
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, defaultSessionTimeout)
	cfg.HeartbeatInterval = min(cmp.Or(cfg.HeartbeatInterval, defaultHeartbeat), cfg.SessionTimeout/3)
	if cfg.Assignor == nil {
		cfg.Assignor = Assign
	}
	return &Machine{
		cfg: cfg, membership: membership{view: &View{}}, joined: Subscription{Ticket: cfg.FirstTicket}, attendance: attendance{},
		backoff: backoff.ExponentialBackOff{
			InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: min(time.Second, cfg.SessionTimeout/6),
		},
	}
}

// View returns the current view. A changed view is a new pointer.
func (m *Machine) View() *View { return m.view }

// Next returns the next thing to do.
func (m *Machine) Next(now time.Time) Action {
	if m.phase == stable {
		if reached(now, m.roundAt) {
			m.RequestRound(m.roundAtFor)
		}
		if m.wanted != "" {
			m.rejoin(now)
		}
	}
	switch {
	case m.fatal != nil:
		return Action{Err: m.fatal}
	case m.outbox != nil:
		// A join is parked for up to the rebalance timeout, and a sync until a dead leader's session runs out.
		m.awaited, m.outbox = m.outbox, nil
		return Action{Request: m.awaited, Timeout: m.cfg.SessionTimeout * 3 / 2}
	case m.awaited != nil:
		return Action{}
	case now.Before(m.sendAt):
		return Action{Wake: m.sendAt}
	case m.phase == stable:
		m.awaited = m.heartbeat()
		return Action{Request: m.awaited, Timeout: m.cfg.SessionTimeout / 3}
	}
	// A request that comes after this point may be newer than the report, and so gets a round of its own.
	m.phase, m.cause, m.wanted = reporting, firstCause(m.cause, m.wanted), ""
	if m.roundBegan.IsZero() {
		m.roundBegan = now
	}
	return Action{NeedReport: true}
}

func reached(now, deadline time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Reported hands over the report that Next asked for.
func (m *Machine) Reported(report Report) {
	if m.phase == reporting {
		m.join(&report)
	}
}

// RequestRound asks for a round whose join carries a report made after this call.
func (m *Machine) RequestRound(cause string) {
	m.wanted = firstCause(m.wanted, cmp.Or(cause, CauseOther))
}

// Release gives up a task, unless its tenure has already ended.
func (m *Machine) Release(task TaskID, tenure Tenure) {
	if held, ok := m.view.Owned[task]; !ok || held.Tenure != tenure {
		return
	}
	m.editOwned(func(owned map[TaskID]Ownership) { delete(owned, task) })
	if !m.holdsRevoked() {
		m.RequestRound(CauseHandover)
	}
}

// Refused reports that the broker refused a commit made under a generation. The member joins again under the same
// member id: leaving would cost its tasks, and the answer to the join says what really happened.
func (m *Machine) Refused(memberID string, generation int32, err error) {
	switch {
	case memberID == "" || memberID != m.memberID: // The refusal is about an earlier membership.
	case errors.Is(err, kerr.FencedInstanceID) && m.unansweredJoins == 0:
		m.fenced(time.Time{})
	case m.phase == stable && generation == m.entered:
		m.rejoin(time.Time{})
	}
}

func (m *Machine) rejoin(at time.Time) { m.phase, m.awaited, m.sendAt = mustJoin, nil, at }

func (m *Machine) stop(err error) {
	m.fatal, m.awaited, m.view = cmp.Or(m.fatal, err), nil, &View{}
}

func (m *Machine) heartbeatInterval(now time.Time) time.Duration {
	if now.Before(m.hurryUntil) {
		return min(m.cfg.HeartbeatInterval, max(hurryInterval, time.Duration(m.view.Members)*time.Second/hurryRate))
	}
	if m.view.Members == 1 && now.Sub(m.stableSince) >= aloneAfter {
		return min(aloneFactor*m.cfg.HeartbeatInterval, m.cfg.SessionTimeout/3)
	}
	return m.cfg.HeartbeatInterval
}
