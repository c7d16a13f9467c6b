package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A round ends only when every member has joined it, so it can serve as a roll call: the broker will not say who is
// missing, but a round that ends proves that nobody was.

// CallRoll asks for a round, and returns the generation that shows that every member was alive to join it.
func (m *Machine) CallRoll() (answeredIn int32) {
	m.RequestRound(CauseOther)
	if m.phase == joining {
		return m.entered + 2 // The others may have joined the round under way long ago.
	}
	return m.entered + 1
}

// Probe is a heartbeat that asks whether a round is still open. The machine is not told of its answer.
type Probe struct {
	Request *kmsg.HeartbeatRequest
	// Open is the answer's error code if the round is, and the sender is still a member.
	Open int16
}

// Probe returns one if this member has done its part of a round, and the peer could be what it waits for.
func (m *Machine) Probe(peer Peer) (probe Probe, waiting bool) {
	switch {
	case m.entered == 0:
	case m.phase == joining:
		return Probe{m.heartbeat(), kerr.RebalanceInProgress.Code}, true
	case m.phase == syncing && m.leaderID == peer.MemberID:
		return Probe{Request: m.heartbeat()}, true
	}
	return Probe{}, false
}
