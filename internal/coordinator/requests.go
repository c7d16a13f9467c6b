package coordinator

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
		Rack: report.Rack, Address: report.Address, KeepSeat: report.KeepSeat, Draining: report.Draining,
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID = m.cfg.Group, m.memberID, &m.cfg.Instance
	req.SessionTimeoutMillis = int32(m.cfg.SessionTimeout.Milliseconds())
	// A join waits for nothing, so a member that takes longer than a session to send one is gone.
	req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	req.ProtocolType = protocolType
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: m.joined.Encode()}}
	req.Reason = kmsg.StringPtr(m.cause)
	m.phase, m.outbox = joining, req
}

func (m *Machine) sync(now time.Time, joined *kmsg.JoinGroupResponse) {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.cfg.Group, m.memberID, &m.cfg.Instance, m.entered
	req.ProtocolType, req.Protocol = kmsg.StringPtr(protocolType), kmsg.StringPtr(protocolName)
	m.roundAt = time.Time{}
	if m.leader && !joined.SkipAssignment {
		members, refusals := readMembers(joined.Members)
		m.roundAt, m.roundAtFor = m.visitors.review(now, members), CauseProbation
		req.GroupAssignment = append(writeAssignments(members, m.cfg.Assignor(m.entered, members)), refusals...)
	}
	m.phase, m.outbox = syncing, req
}

func (m *Machine) heartbeat() *kmsg.HeartbeatRequest {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.cfg.Group, m.memberID, &m.cfg.Instance, m.entered
	return req
}

// Leave returns the request that gives up the seat, or nil if the member can have none.
func (m *Machine) Leave() *kmsg.LeaveGroupRequest {
	switch {
	case m.memberID != "":
		return m.Removal(Peer{MemberID: m.memberID})
	case m.fatal != nil || m.joined.Ticket == m.cfg.FirstTicket:
		return nil
	}
	// A join that was never answered may have taken a seat, which only the instance id can name.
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
