package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/coordinator/internal/group"
)

// Description is a member as the brokers know it, from the last round.
type Description struct {
	Peer
	Rack     string
	Features []string // those that it reads
	Outline  string
	Waiting  bool // see [View.Waiting]
	// PreviousGeneration is the one from which it joined, or zero. Brokers do not tell the current one.
	PreviousGeneration int32
	Tasks              []TaskID // those that it runs, and is not giving up
}

// Describe asks the brokers for a group's members, without joining. A group that does not exist has none. It fails with
// [ErrRound] during a round, and with [ErrFormat] if the members are not those of this package.
func Describe(ctx context.Context, client *kgo.Client, name string) ([]Description, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{name}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("describing group %q: %w", name, err)
	}
	var members []Description
	for _, described := range resp.Groups {
		err := kerr.ErrorForCode(described.ErrorCode)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("describing group %q: %w", name, err)
		}
		if len(described.Members) > 0 && described.State != "Stable" {
			return nil, ErrRound
		}
		for _, member := range described.Members {
			description, err := DescribeMember(member)
			if err != nil {
				return nil, err
			}
			members = append(members, description)
		}
	}
	return members, nil
}

// DescribeMember reads one member of a DescribeGroups response, for a tool that sends that request itself. Its errors
// wrap [ErrFormat].
func DescribeMember(member kmsg.DescribeGroupsResponseGroupMember) (Description, error) {
	if member.InstanceID == nil {
		return Description{}, fmt.Errorf("%w: member %q has no instance id", ErrFormat, member.MemberID)
	}
	joined, err := group.DecodeSubscription(member.ProtocolMetadata)
	if err != nil {
		return Description{}, err
	}
	d := Description{
		Peer: Peer{
			MemberID: member.MemberID, Instance: *member.InstanceID, Address: joined.Address,
			KeepMembership: joined.KeepMembership, Draining: joined.Draining,
		},
		Rack: joined.Rack, Features: joined.Features, Outline: joined.Outline, PreviousGeneration: joined.Entered,
	}
	if len(member.MemberAssignment) == 0 {
		return d, nil
	}
	assigned, err := group.DecodeAssignment(member.MemberAssignment)
	if err != nil {
		return Description{}, err
	}
	d.Waiting = assigned.KeepsWaiting(&joined)
	for _, placement := range assigned.Tasks {
		if placement.Role == group.Active {
			d.Tasks = append(d.Tasks, TaskID(placement.Task))
		}
	}
	return d, nil
}
