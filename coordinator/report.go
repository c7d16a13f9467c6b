package coordinator

import "github.com/lockstep-streams/lockstep/coordinator/internal/group"

// MaxTasks is the most tasks that a group may have.
const MaxTasks = 100_000

// Stage is a set of like tasks, numbered from zero. Members may disagree about stages, as during an upgrade: a task
// goes only to a member that declares it.
type Stage struct {
	Name       string
	Topics     []string // those that its tasks read, if any, so that the broker keeps their offsets
	Partitions int32    // how many tasks it has
	Stateful   bool     // its tasks have state, so a move waits for a warm copy and standbys are of use
}

// Copy says how far a member's local copy of a task's state is.
type Copy struct {
	Position int64 // in the log from which the state is restored; more is further
	Warm     bool  // the member runs the task, or follows its log and is close to the end
}

// Report is what a member tells the group about itself in each round. Only Stages is required.
type Report struct {
	Stages         []Stage
	Copies         map[TaskID]Copy
	Standbys       int      // spare copies wanted of each stateful task; the group uses the largest number
	Rack           string   // standbys go to other racks first
	Address        string   // where peers reach this member, for their own use
	KeepMembership bool     // asks peers never to [Member.Remove] this member, since it will restart
	Draining       bool     // the member wants to leave: it gets nothing new, and its tasks move away
	Done           []TaskID // tasks known to have reached their ends; see [View.Done]
	// Resumes says that what is stored is of this member's [Config.Outline]. If members of several outlines start
	// together, its outline goes first. Otherwise all of them wait.
	Resumes bool
}

func (r Report) internal() group.Report {
	report := group.Report{
		Copies: make(map[group.TaskID]group.Copy, len(r.Copies)), Standbys: r.Standbys, Rack: r.Rack, Address: r.Address,
		KeepMembership: r.KeepMembership, Draining: r.Draining, Resumes: r.Resumes,
	}
	for _, stage := range r.Stages {
		report.Stages = append(report.Stages, group.Stage(stage))
	}
	for task, c := range r.Copies {
		report.Copies[group.TaskID(task)] = group.Copy(c)
	}
	for _, task := range r.Done {
		report.Done = append(report.Done, group.TaskID(task))
	}
	return report
}
