package group

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// largeGroup is a group at rest with ten tasks a member, one standby and three racks, which one member then joins.
func largeGroup(t testing.TB, members int) *model {
	g := newModel(t, members, int32(10*members), 1)
	for m := range g.members {
		g.members[m].Rack = fmt.Sprint("eu-west-1", string(rune('a'+m%3)))
	}
	g.runToRest()
	g.add().Rack = g.members[0].Rack
	return g
}

// recordBytes is the size of the one record in which Kafka stores the group.
func (g *model) recordBytes() int {
	record := kmsg.GroupMetadataValue{Version: 3, ProtocolType: protocolType, Protocol: kmsg.StringPtr(firstProtocol)}
	for m, assignment := range lead(g.generation+1, g.members, Assign) {
		member := &g.members[m]
		record.Members = append(record.Members, kmsg.GroupMetadataValueMember{
			MemberID: member.MemberID, InstanceID: &member.Instance, ClientID: "lockstep", ClientHost: "/10.100.100.100",
			Subscription: member.Encode(), Assignment: assignment.MemberAssignment,
		})
	}
	return len(record.AppendTo(nil))
}

func TestLargeGroupFitsOneRecordAndMovesOnlyTheNewcomersShare(t *testing.T) {
	g := largeGroup(t, 1000)
	if size := g.recordBytes(); size > 1<<20 {
		t.Errorf("the group's record has %d bytes", size)
	}
	g.runToRest()
	if share := len(g.tasks(1000, Active)); share != 9 || g.moves != share {
		t.Errorf("%d moves gave the newcomer %d tasks", g.moves, share)
	}
}

func benchmarkSizes(b *testing.B, run func(*testing.B, *model)) {
	for _, members := range []int{100, 1000} {
		b.Run(fmt.Sprintf("members=%d", members), func(b *testing.B) {
			b.ReportAllocs()
			run(b, largeGroup(b, members))
		})
	}
}

func benchmarkAssign(b *testing.B, g *model) {
	for b.Loop() {
		Assign(g.generation+1, g.members)
	}
}

func BenchmarkAssignOneJoins(b *testing.B) { benchmarkSizes(b, benchmarkAssign) }

func BenchmarkAssignFromNothing(b *testing.B) {
	benchmarkSizes(b, func(b *testing.B, g *model) {
		for m := range g.members {
			g.members[m].Holdings = nil
		}
		benchmarkAssign(b, g)
	})
}

func BenchmarkAssignFromOneOwner(b *testing.B) {
	benchmarkSizes(b, func(b *testing.B, g *model) {
		for m := range g.members {
			g.members[m].Holdings = nil
		}
		g.obey(&g.members[0], Assign(1, g.members[:1])[0])
		benchmarkAssign(b, g)
	})
}

// BenchmarkLead is all that the leader does in a round: decode, assign and encode.
func BenchmarkLead(b *testing.B) {
	benchmarkSizes(b, func(b *testing.B, g *model) {
		joined := make([]kmsg.JoinGroupResponseMember, len(g.members))
		for m := range g.members {
			member := &g.members[m]
			joined[m] = kmsg.JoinGroupResponseMember{MemberID: member.MemberID, InstanceID: &member.Instance, ProtocolMetadata: member.Encode()}
		}
		for b.Loop() {
			members, _ := readMembers(joined)
			lead(g.generation+1, members, Assign)
		}
		b.ReportMetric(float64(g.recordBytes()), "record-bytes")
	})
}
