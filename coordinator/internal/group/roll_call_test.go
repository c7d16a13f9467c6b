package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestARollCallBlamesOnlyWhoeverCanHoldTheRoundUp(t *testing.T) {
	s := withBothTasks(t)
	leader, follower := Peer{MemberID: "leader"}, Peer{MemberID: "follower"}
	if _, waiting := s.Probe(leader); waiting || s.CallRoll() != 2 {
		t.Fatal("a member at rest waits for a peer, or not for the next generation")
	}

	join := sends[*kmsg.JoinGroupRequest](s)
	if probe, waiting := s.Probe(follower); !waiting || probe.Open != kerr.RebalanceInProgress.Code || probe.Request.Generation != 1 {
		t.Errorf("during its join the probe is %+v", probe)
	}
	if got := s.CallRoll(); got != 3 {
		t.Errorf("generation %d answers a roll call that came after the join", got)
	}

	s.Answered(s.now, join, &kmsg.JoinGroupResponse{MemberID: "m", Generation: 2, LeaderID: leader.MemberID}, nil)
	if probe, waiting := s.Probe(leader); !waiting || probe.Open != 0 || probe.Request.Generation != 2 {
		t.Errorf("during its sync the probe is %+v", probe)
	}
	if _, waiting := s.Probe(follower); waiting {
		t.Error("a follower is blamed for a missing assignment")
	}
}
