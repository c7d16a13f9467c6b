package group

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Role is a member's part in one task. Its values are part of the wire format.
type Role uint8

// The roles. A task that a member claimed, and in which it is neither Active nor Revoked, is lost.
const (
	Active   Role = iota // run it
	Revoked              // commit what is finished, then stop claiming it
	Standby              // follow its changelog
	Warming              // catch up, then ask for a round
	Incoming             // keep following: it was revoked elsewhere, and comes here in the next round
)

// Placement gives a member a role in a task.
type Placement struct {
	Task TaskID
	Role Role
}

// Assignment is what the leader tells one member.
type Assignment struct {
	Ticket   uint64      // that of the join which the leader saw
	Tasks    []Placement // sorted by task
	Peers    []Peer
	Members  int
	Takers   int
	Done     []string
	Cause    string
	FollowUp bool     // a task is between owners, so another round is about to start
	Refused  bool     // the leader could not read the member's subscription
	Features []string // those that every member reads
	Running  string   // the outline whose members may own tasks; empty if the leader knows of none
}

// KeepsWaiting reports whether the assignment is for a member of another outline than the one that runs.
func (a *Assignment) KeepsWaiting(joined *Subscription) bool { return waits(joined.Outline, a.Running) }

// Encode returns a standard consumer assignment, which lists the input partitions of the active tasks for
// Kafka's tools. Members read only its user data and its tagged fields.
func (a *Assignment) Encode(stages []Stage) []byte {
	var w writer
	w.uint(formatVersion)
	w.uint(a.Ticket)
	w.int(a.Members)
	w.int(a.Takers)
	w.int(causeIndex(a.Cause))
	w.flags(a.FollowUp, a.Refused)
	writeTasks(&w, a.Tasks, func(p Placement) TaskID { return p.Task }, func(p Placement) { w.int(int(p.Role)) })
	w.int(len(a.Done))
	for _, stage := range a.Done {
		w.string(stage)
	}
	w.int(len(a.Peers))
	for _, peer := range a.Peers {
		// Kafka makes a static member's id from its instance id.
		id, prefixed := strings.CutPrefix(peer.MemberID, peer.Instance)
		w.flags(peer.KeepMembership, peer.Draining, prefixed)
		w.string(peer.Instance)
		w.string(id)
		w.string(peer.Address)
	}
	standard := kmsg.ConsumerMemberAssignment{Topics: a.partitions(stages), UserData: w.buf}
	return tags{features: a.Features, running: a.Running}.appendTo(standard.AppendTo(nil))
}

func (a *Assignment) partitions(stages []Stage) []kmsg.ConsumerMemberAssignmentTopic {
	var topics []kmsg.ConsumerMemberAssignmentTopic
	for _, stage := range stages {
		var partitions []int32
		for _, p := range a.Tasks {
			if p.Role == Active && p.Task.Stage == stage.Name {
				partitions = append(partitions, p.Task.Partition)
			}
		}
		if partitions == nil {
			continue
		}
		for _, topic := range stage.Topics {
			topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
		}
	}
	return topics
}

// DecodeAssignment reads what Encode wrote. Its errors wrap [ErrFormat].
func DecodeAssignment(data []byte) (Assignment, error) {
	var standard kmsg.ConsumerMemberAssignment
	if err := standard.ReadFrom(data); err != nil {
		return Assignment{}, fmt.Errorf("%w: not a consumer assignment: %w", ErrFormat, err)
	}
	r := newReader(standard.UserData)
	a := Assignment{Ticket: r.uint(), Members: int(r.int32()), Takers: int(r.int32()), Cause: r.cause()}
	r.flags(&a.FollowUp, &a.Refused)
	r.tasks(func(task TaskID) {
		a.Tasks = append(a.Tasks, Placement{task, Role(r.upTo(int64(Incoming)))})
	})
	for n := r.count(); n > 0 && r.err == nil; n-- {
		a.Done = append(a.Done, r.string())
	}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		a.Peers = append(a.Peers, readPeer(r))
	}
	if err := r.finish(); err != nil {
		return Assignment{}, err
	}
	tagged, err := readTags(data, len(standard.AppendTo(nil)))
	if err != nil {
		return Assignment{}, err
	}
	a.Features, a.Running = tagged.features, tagged.running
	return a, nil
}

func readPeer(r *reader) Peer {
	var peer Peer
	var prefixed bool
	r.flags(&peer.KeepMembership, &peer.Draining, &prefixed)
	peer.Instance, peer.MemberID, peer.Address = r.string(), r.string(), r.string()
	if prefixed {
		peer.MemberID = peer.Instance + peer.MemberID
	}
	return peer
}
