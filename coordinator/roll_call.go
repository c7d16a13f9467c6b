package coordinator

import (
	"context"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator/internal/group"
	"github.com/lockstep-streams/lockstep/internal/loop"
)

const (
	probeEvery   = 100 * time.Millisecond
	probeTimeout = time.Second
)

// MissesRound asks the broker for a second opinion on a peer that has gone silent, before you [Member.Remove] it. It
// starts a round, which stops no task, and which a peer that is alive joins within a heartbeat.
//
// It reports true if the round stays open for as long as patience. That time counts only while this process runs and the
// broker answers it promptly, so a member that is itself frozen or cut off blames nobody. It reports false once the
// round has ended, this member has lost its membership, or ctx ends. The broker does not say who holds a round up:
// ask only about a peer that you have another reason to suspect.
func (m *Member) MissesRound(ctx context.Context, peer Peer, patience time.Duration) bool {
	before, _ := m.View()
	var answeredIn, probedIn int32
	m.tell(func() { answeredIn = m.machine.CallRoll() })
	for open := time.Duration(0); loop.Sleep(ctx, probeEvery); {
		if view, _ := m.View(); view.MemberID == "" || view.MemberID != before.MemberID || view.Generation >= answeredIn {
			return false
		}
		generation, isOpen := m.probe(ctx, peer)
		if !isOpen || generation != probedIn {
			open, probedIn = 0, generation
		}
		if isOpen {
			open += probeEvery
		}
		if isOpen && open >= patience {
			return true
		}
	}
	return false
}

// probe reports whether a round that may be waiting for the peer is open, and which generation this member entered last.
func (m *Member) probe(ctx context.Context, peer Peer) (generation int32, open bool) {
	var probe group.Probe
	var waiting bool
	m.step(func() { probe, waiting = m.machine.Probe(group.Peer(peer)) })
	if !waiting {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	resp, err := probe.Request.RequestWith(ctx, m.client)
	return probe.Request.Generation, err == nil && resp.ErrorCode == probe.Open
}
