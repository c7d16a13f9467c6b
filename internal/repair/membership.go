package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/brokers"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// resetInstance is a name that no worker can have. A later reset takes the place of an earlier one at once.
	resetInstance = "_reset"
	// resetProtocol is one that no worker speaks. A group admits only members that share a protocol, so the broker
	// itself keeps workers and a reset apart.
	resetProtocol = "lockstep-reset"

	sessionTimeout = 10 * time.Second
	heartbeatEach  = 500 * time.Millisecond
	leavePatience  = 5 * time.Second
)

// membership is the only one of a job's group.
type membership struct {
	MemberID   string
	Generation int32
	group      string
	client     *kgo.Client
}

// refuseIfRunning looks before anything is asked of the group, to name who is in it.
func (j *Job) refuseIfRunning(ctx context.Context) error {
	members, err := j.members(ctx)
	if err != nil {
		return err
	}
	for _, m := range members {
		if !isRepair(m) {
			return j.running(fmt.Sprintf("its group has the member %q, on host %q", m.MemberID, strings.TrimPrefix(m.ClientHost, "/")))
		}
	}
	offer, err := brokers.Ask(ctx, j.client)
	if err != nil {
		return err
	}
	return offer.CheckGroup(ctx, j.client, j.name)
}

func isRepair(m kadm.DescribedGroupMember) bool {
	return m.InstanceID != nil && *m.InstanceID == resetInstance
}

// IsHeld reports whether a repair has the job's group. One that was killed keeps workers out until the next has left.
func (j *Job) IsHeld(ctx context.Context) (bool, error) {
	members, err := j.members(ctx)
	return slices.ContainsFunc(members, isRepair), err
}

// errRunning is in every refusal of a job that has workers.
var errRunning = errors.New("is running")

func (j *Job) running(evidence string) error {
	return fmt.Errorf("job %s %w (%s): stop its workers first; one that was killed, or has --instance-id, stays a member for its --session-timeout", j.name, errRunning, evidence)
}

// asOnlyMember runs act as the only member of the job's group. Its context ends if the membership is lost.
func (j *Job) asOnlyMember(ctx context.Context, act func(context.Context, *membership) error) error {
	client, err := kgo.NewClient(j.connect...)
	if err != nil {
		return err
	}
	defer client.Close()
	s := &membership{group: j.name, client: client}
	defer s.leave(ctx)
	if _, err := failure.RetryBriefly(ctx, patience, func() (struct{}, error) { return struct{}{}, s.join(ctx) }); errors.Is(err, kerr.InconsistentGroupProtocol) {
		return j.running("a worker has just joined")
	} else if err != nil {
		return s.lost(err)
	}
	held, lose := context.WithCancelCause(ctx)
	var heart sync.WaitGroup
	defer heart.Wait()
	defer lose(nil)
	heart.Go(func() { lose(s.beat(held)) })
	if err = act(held, s); err != nil && held.Err() != nil {
		return context.Cause(held)
	}
	return err
}

func (s *membership) join(ctx context.Context) error {
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.InstanceID, join.MemberID, join.ProtocolType = s.group, new(resetInstance), s.MemberID, "consumer"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = int32(sessionTimeout.Milliseconds()), int32(sessionTimeout.Milliseconds())
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: resetProtocol, Metadata: new(kmsg.ConsumerMemberMetadata).AppendTo(nil)}}
	joined, err := join.RequestWith(ctx, s.client)
	if err == nil {
		err = kerr.ErrorForCode(joined.ErrorCode)
	}
	if err != nil {
		return err
	}
	s.MemberID, s.Generation = joined.MemberID, joined.Generation

	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.InstanceID, req.MemberID, req.Generation = s.group, join.InstanceID, s.MemberID, s.Generation
	req.ProtocolType, req.Protocol = &join.ProtocolType, new(resetProtocol)
	req.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: s.MemberID, MemberAssignment: new(kmsg.ConsumerMemberAssignment).AppendTo(nil)}}
	synced, err := req.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(synced.ErrorCode)
}

// confirm returns nil if the membership is still held.
func (s *membership) confirm(ctx context.Context) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.InstanceID, req.MemberID, req.Generation = s.group, new(resetInstance), s.MemberID, s.Generation
	_, err := failure.RetryBriefly(ctx, patience, func() (*kmsg.HeartbeatResponse, error) {
		resp, err := req.RequestWith(ctx, s.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		return resp, err
	})
	return s.lost(err)
}

func (s *membership) beat(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(heartbeatEach):
		}
		if err := s.confirm(ctx); err != nil {
			return err
		}
	}
}

func (s *membership) lost(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.FencedInstanceID):
		return fmt.Errorf("another reset, rescale or repair of job %s has taken over", s.group)
	}
	return fmt.Errorf("holding group %s against workers: %w", s.group, err)
}

// leave may fail: the membership then runs out.
func (s *membership) leave(ctx context.Context) {
	if s.MemberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = s.group, []kmsg.LeaveGroupRequestMember{{MemberID: s.MemberID, InstanceID: new(resetInstance)}}
	_, _ = req.RequestWith(ctx, s.client)
}

// commit sets offsets outside a transaction. One request is applied whole.
func (s *membership) commit(ctx context.Context, known *survey, offsets []txn.Offset) error {
	if len(offsets) == 0 {
		return nil
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.InstanceID, req.MemberID, req.Generation = s.group, new(resetInstance), s.MemberID, s.Generation
	for _, o := range offsets {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != o.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic, TopicID: known.topics[o.Topic].ID})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: o.Partition, Offset: o.Offset, LeaderEpoch: -1, Metadata: &o.Metadata})
	}
	_, err := failure.RetryBriefly(ctx, patience, func() (*kmsg.OffsetCommitResponse, error) {
		resp, err := req.RequestWith(ctx, s.client)
		if err != nil {
			return nil, err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, err
				}
			}
		}
		return resp, nil
	})
	if err != nil {
		return fmt.Errorf("committing the offsets of group %s: %w", s.group, err)
	}
	return nil
}
