package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (m *Machine) join(report *Report) {
	stages := slices.SortedFunc(slices.Values(report.Stages), func(a, b Stage) int { return cmp.Compare(a.Name, b.Name) })
	if err := checkStages(stages); err != nil {
		m.stop(err)
		return
	}
	if m.entered == 0 {
		m.cause = CauseJoin
	}
	m.copies = maps.Clone(report.Copies)
	m.joined = Subscription{
		Ticket: m.joined.Ticket + 1, Entered: m.entered, Granted: m.view.Generation, Cause: m.cause,
		Stages: stages, Holdings: m.holdings(report), Standbys: report.Standbys,
		Rack: report.Rack, Address: report.Address, KeepMembership: report.KeepMembership, Draining: report.Draining,
		Features: m.cfg.Features, Outline: m.cfg.Outline, Running: m.running, Resumes: report.Resumes,
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID = m.cfg.Group, m.memberID, &m.cfg.Instance
	req.SessionTimeoutMillis = int32(m.cfg.SessionTimeout.Milliseconds())
	// A join waits for nothing, so a member that takes longer than a session to send one is gone.
	req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	req.ProtocolType = protocolType
	req.Protocols = m.protocols()
	req.Reason = kmsg.StringPtr(m.cause)
	m.phase, m.outbox = joining, req
}

// protocols lists what a join offers, the most wanted first.
//
// A group stays on the first protocol for as long as it can. A coordinator that takes over from another remembers
// only the protocol in use, so a group on the second might refuse a worker that was rolled back to the first release.
func (m *Machine) protocols() []kmsg.JoinGroupRequestProtocol {
	metadata := m.joined.Encode()
	second := kmsg.JoinGroupRequestProtocol{Name: secondProtocol, Metadata: metadata}
	if m.cfg.ExcludeFirstRelease {
		return []kmsg.JoinGroupRequestProtocol{second}
	}
	return []kmsg.JoinGroupRequestProtocol{{Name: firstProtocol, Metadata: metadata}, second}
}

func (m *Machine) sync(now time.Time, joined *kmsg.JoinGroupResponse) {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.cfg.Group, m.memberID, &m.cfg.Instance, m.entered
	req.ProtocolType, req.Protocol = kmsg.StringPtr(protocolType), joined.Protocol
	m.roundAt = time.Time{}
	if m.leader && !joined.SkipAssignment {
		members, refusals := readMembers(joined.Members)
		m.roundAt, m.roundAtFor = m.attendance.review(now, members), CauseProbation
		req.GroupAssignment = append(lead(m.entered, members, m.cfg.Assignor), refusals...)
	}
	m.phase, m.outbox = syncing, req
}

func (m *Machine) heartbeat() *kmsg.HeartbeatRequest {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.cfg.Group, m.memberID, &m.cfg.Instance, m.entered
	return req
}

// Leave ends the membership, and returns the request that tells the broker. That is nil if there is nothing to tell.
func (m *Machine) Leave() *kmsg.LeaveGroupRequest {
	defer m.forgetMemberID()
	switch {
	case m.memberID != "":
		return m.Removal(Peer{MemberID: m.memberID})
	case m.fatal != nil || m.joined.Ticket == m.cfg.FirstTicket:
		return nil
	case !m.excludedAt.IsZero():
		return nil // The instance id may be that of a member of the first release.
	}
	// A join that was never answered may have made a member, which only the instance id can name.
	return m.leave(kmsg.LeaveGroupRequestMember{InstanceID: &m.cfg.Instance})
}

// Removal returns the request that removes a peer, or nil if it has no member id. It leaves out the instance id,
// which a restarted worker may have taken since.
func (m *Machine) Removal(peer Peer) *kmsg.LeaveGroupRequest {
	if peer.MemberID == "" {
		return nil
	}
	return m.leave(kmsg.LeaveGroupRequestMember{MemberID: peer.MemberID})
}

func (m *Machine) leave(member kmsg.LeaveGroupRequestMember) *kmsg.LeaveGroupRequest {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = m.cfg.Group, member.MemberID, []kmsg.LeaveGroupRequestMember{member}
	return req
}
