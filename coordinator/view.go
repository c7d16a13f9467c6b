package coordinator

import (
	"slices"

	"github.com/lockstep-streams/lockstep/coordinator/internal/group"
)

// TaskID names one partition number of a stage: the unit of assignment.
type TaskID struct {
	Stage     string
	Partition int32
}

// String returns the stage and the partition, as in "shards/3".
func (t TaskID) String() string { return group.TaskID(t).String() }

// Compare orders tasks by stage, then by partition.
func (t TaskID) Compare(u TaskID) int { return group.TaskID(t).Compare(group.TaskID(u)) }

// Tenure identifies one unbroken ownership of a task by one [Member]. It is never zero and never reused: a task that
// was lost and is assigned again has a new one, since another member may have run it in between.
type Tenure uint64

// Ownership is a member's right to commit one task.
type Ownership struct {
	Tenure  Tenure
	Revoked bool // the task must stop, commit what it has finished, and be released
}

// Peer is a member of the group, with what it said in its [Report].
type Peer struct {
	MemberID       string
	Instance       string
	Address        string
	KeepMembership bool
	Draining       bool
}

// View is a generation together with its assignment. It must not be changed.
//
// Under Generation and MemberID a process may commit exactly the tasks in Owned. While it is not a member, MemberID is
// empty and it owns nothing.
type View struct {
	MemberID   string
	Generation int32
	Leader     bool
	Owned      map[TaskID]Ownership
	Standby    []TaskID // copies to keep up to date
	Warming    []TaskID // copies to catch up, after which the member asks for a round
	Peers      []Peer   // the other members; in a large group only some of them, the nearest on a ring first
	Members    int      // the size of the group
	Takers     int      // members that are not draining
	Done       []string // stages whose every task some member reported done in this very round
	Cause      Cause    // why the round was held
	// Features are those of [Config.Features] that every member of this generation reads. Write a new form of data
	// only once its feature is here. It goes again if an older build joins.
	Features []string
	// Waiting means that members of another [Config.Outline] came first. This one is given only copies, until all of
	// them have given up their tasks and all that remain have one outline.
	Waiting bool
}

func newView(v *group.View) *View {
	view := &View{
		MemberID: v.MemberID, Generation: v.Generation, Leader: v.Leader, Owned: make(map[TaskID]Ownership, len(v.Owned)),
		Members: v.Members, Takers: v.Takers, Done: slices.Clone(v.Done), Cause: Cause(v.Cause), Features: slices.Clone(v.Features),
		Waiting: v.Waiting,
	}
	for task, held := range v.Owned {
		view.Owned[TaskID(task)] = Ownership{Tenure: Tenure(held.Tenure), Revoked: held.Revoked}
	}
	for _, task := range v.Standby {
		view.Standby = append(view.Standby, TaskID(task))
	}
	for _, task := range v.Warming {
		view.Warming = append(view.Warming, TaskID(task))
	}
	for _, peer := range v.Peers {
		view.Peers = append(view.Peers, Peer(peer))
	}
	return view
}
