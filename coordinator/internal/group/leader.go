package group

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// In a group larger than fullMesh a member is told only of its two neighbours, so that the group's metadata
// grows in proportion to its size.
const fullMesh = 32

// readMembers decodes a round's subscriptions and sorts them by instance. A member that cannot be read is refused
// in its assignment: were the leader to stop instead, one bad member would stop every leader in turn.
func readMembers(joined []kmsg.JoinGroupResponseMember) (members []Candidate, refusals []kmsg.SyncGroupRequestGroupAssignment) {
	members = make([]Candidate, 0, len(joined))
	for _, member := range joined {
		subscription, err := DecodeSubscription(member.ProtocolMetadata)
		if err != nil {
			refusals = append(refusals, kmsg.SyncGroupRequestGroupAssignment{
				MemberID: member.MemberID, MemberAssignment: (&Assignment{Refused: true}).Encode(nil),
			})
			continue
		}
		instance := member.MemberID
		if member.InstanceID != nil {
			instance = *member.InstanceID
		}
		members = append(members, Candidate{MemberID: member.MemberID, Instance: instance, Subscription: subscription})
	}
	slices.SortFunc(members, func(a, b Candidate) int { return cmp.Compare(a.Instance, b.Instance) })
	return members, refusals
}

// lead decides a round, and adds what the whole group is told to each member's placements.
func lead(generation int32, members []Candidate, assign Assignor) []kmsg.SyncGroupRequestGroupAssignment {
	running := runningOutline(members)
	runners := hideWaiting(members, running)
	placements := assign(generation, runners)
	prepareWaiting(members, running, placements)

	shared := Assignment{Members: len(members), Done: doneStages(runners), Features: featuresOfAll(members), Running: running}
	for i := range members {
		shared.Cause = firstCause(shared.Cause, members[i].Cause)
		if !members[i].Draining {
			shared.Takers++
		}
		if slices.ContainsFunc(placements[i], func(p Placement) bool { return p.Role == Revoked }) {
			shared.FollowUp = true
		}
	}
	out := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i := range members {
		a := shared
		a.Ticket, a.Tasks, a.Peers = members[i].Ticket, placements[i], peersOf(members, i)
		out[i].MemberID, out[i].MemberAssignment = members[i].MemberID, a.Encode(members[i].Stages)
	}
	return out
}

// peersOf lists the members around one on the ring, nearest first: the next, the previous, and so on.
func peersOf(members []Candidate, self int) []Peer {
	n := len(members)
	count := n - 1
	if n > fullMesh {
		count = 2
	}
	peers := make([]Peer, count)
	for i := range peers {
		step := i/2 + 1
		if i%2 == 1 {
			step = n - step
		}
		m := &members[(self+step)%n]
		peers[i] = Peer{MemberID: m.MemberID, Instance: m.Instance, Address: m.Address, KeepMembership: m.KeepMembership, Draining: m.Draining}
	}
	return peers
}

// featuresOfAll returns the features that every member reads. A member of the first release names none.
func featuresOfAll(members []Candidate) []string {
	if len(members) == 0 {
		return nil
	}
	common := members[0].Features
	for i := range members {
		common = commonFeatures(common, members[i].Features)
	}
	return common
}

func doneStages(members []Candidate) []string {
	done := map[TaskID]bool{}
	for i := range members {
		for _, h := range members[i].Holdings {
			if h.Done {
				done[h.Task] = true
			}
		}
	}
	var names []string
	for _, stage := range AllStages(members) {
		task := TaskID{Stage: stage.Name}
		for task.Partition < stage.Partitions && done[task] {
			task.Partition++
		}
		if task.Partition == stage.Partitions {
			names = append(names, stage.Name)
		}
	}
	return names
}
