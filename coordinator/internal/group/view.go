package group

import (
	"cmp"
	"strconv"
)

// TaskID names one partition number of a stage: the unit of assignment.
type TaskID struct {
	Stage     string
	Partition int32
}

func (t TaskID) String() string { return t.Stage + "/" + strconv.Itoa(int(t.Partition)) }

// Compare orders tasks by stage, then by partition.
func (t TaskID) Compare(u TaskID) int {
	return cmp.Or(cmp.Compare(t.Stage, u.Stage), cmp.Compare(t.Partition, u.Partition))
}

// Stage is a stage as one worker's build and metadata see it.
type Stage struct {
	Name       string
	Topics     []string // every input, so that the broker keeps their offsets
	Partitions int32
	Stateful   bool // a task without tables is warm everywhere and needs no standby
}

// Copy says how far a worker's local copy of a task's state is.
type Copy struct {
	Position int64 // the next changelog offset to read
	Warm     bool  // the worker runs the task, or follows its changelog and is close to the end
}

// Report is what a worker tells the group about itself in each join.
type Report struct {
	Stages         []Stage
	Copies         map[TaskID]Copy
	Standbys       int
	Rack           string
	Address        string   // host:port at which peers reach the worker's HTTP port; empty if they cannot
	KeepMembership bool     // peers never remove it
	Draining       bool     // the worker wants to leave: it gets nothing new
	Done           []TaskID // tasks known to have reached their ends
	Resumes        bool     // what is stored is known to be of this member's outline
}

// Tenure identifies one unbroken ownership of a task within this process. It is never zero and never reused.
type Tenure uint64

// Ownership is a member's right to commit one task.
type Ownership struct {
	Tenure  Tenure
	Revoked bool // the task must stop, commit what it has finished, and be released
}

// Peer is one member of the group, as the leader saw it.
type Peer struct {
	MemberID       string
	Instance       string
	Address        string
	KeepMembership bool
	Draining       bool
}

// View is a generation together with its assignment. It is immutable. Under Generation and MemberID a worker
// may commit exactly the tasks in Owned. A worker that is not a member has an empty MemberID and owns nothing.
type View struct {
	MemberID   string
	Generation int32
	Leader     bool
	Owned      map[TaskID]Ownership
	Standby    []TaskID // copies to keep following
	Warming    []TaskID // copies to catch up, after which the worker asks for a round
	Peers      []Peer   // the other members; in a large group only some of them, the nearest on a ring first
	Members    int      // the size of the group
	Takers     int      // members that are not draining
	Done       []string // stages whose every task some member reported done in this very round
	Cause      string   // why the round was held: one of a small fixed set of words
	Features   []string // those that every member of this generation reads
	Waiting    bool     // another outline runs, so the member owns nothing
}
