package group

import (
	"cmp"
	"maps"
	"slices"
)

// maxIdleCopies bounds how many copies a join reports beyond those that the member runs or follows.
const maxIdleCopies = 1024

// membership is a member's place in the group, and the chain of ownership that hangs on it.
type membership struct {
	memberID   string
	entered    int32 // the generation of the last answered join; 0 if there was none under this member id
	view       *View
	placements []Placement // of the last assignment
	tenures    Tenure      // the last one handed out
	running    string      // the outline of the last assignment, under whichever member id
}

// forgetMemberID forgets the member id, and with it every claim.
func (s *membership) forgetMemberID() {
	s.memberID, s.entered, s.placements = "", 0, nil
	if s.view.MemberID != "" {
		s.view = &View{}
	}
}

// enter records an answered join. Every task in the view was claimed by that join, since a view gains tasks only
// between a sync and the next join. So they are all kept, unless a generation passed without this member: in that
// one another member may have owned them and committed.
func (s *membership) enter(memberID string, generation int32) {
	if memberID != s.memberID {
		s.forgetMemberID()
	}
	if generation != s.entered+1 && len(s.view.Owned) > 0 {
		s.editOwned(func(owned map[TaskID]Ownership) { clear(owned) })
	}
	s.memberID, s.entered = memberID, generation
}

func (s *membership) editOwned(edit func(map[TaskID]Ownership)) {
	view := *s.view
	view.Owned = maps.Clone(view.Owned)
	edit(view.Owned)
	s.view = &view
}

// accept makes the view of the generation last entered. It reports whether the assignment leaves a task without an
// owner in a way that only this member can see.
func (s *membership) accept(a *Assignment, joined *Subscription, leader bool) (orphans bool) {
	view := &View{
		MemberID: s.memberID, Generation: s.entered, Leader: leader, Owned: map[TaskID]Ownership{},
		Peers: a.Peers, Members: a.Members, Takers: a.Takers, Done: a.Done, Cause: a.Cause,
		// The assignment may be one that was made for an earlier process of another build.
		Features: commonFeatures(a.Features, joined.Features),
		Waiting:  a.KeepsWaiting(joined),
	}
	if view.Waiting {
		view.Done = nil // Those are the stages of another outline.
	}
	s.running = cmp.Or(a.Running, joined.Outline)
	for _, p := range a.Tasks {
		held, kept := s.view.Owned[p.Task]
		switch {
		case view.Waiting && (p.Role == Active || p.Role == Revoked):
			orphans = true // They were granted to an earlier process, of another outline.
		case kept && (p.Role == Active || p.Role == Revoked):
			// A revocation is never taken back, as the worker may already have stopped the task.
			view.Owned[p.Task] = Ownership{held.Tenure, held.Revoked || p.Role == Revoked}
		case p.Role == Revoked || !joined.Declares(p.Task):
			orphans = true
		case p.Role == Active:
			s.tenures++
			view.Owned[p.Task] = Ownership{Tenure: s.tenures}
		case p.Role == Warming:
			view.Warming = append(view.Warming, p.Task)
		default:
			view.Standby = append(view.Standby, p.Task)
		}
	}
	for task := range s.view.Owned {
		if _, kept := view.Owned[task]; !kept {
			orphans = true
		}
	}
	s.view, s.placements = view, a.Tasks
	return orphans
}

func (s *membership) holdsRevoked() bool {
	for _, held := range s.view.Owned {
		if held.Revoked {
			return true
		}
	}
	return false
}

// holdings merges the member's claims and roles with the worker's report.
func (s *membership) holdings(report *Report) []Holding {
	byTask := map[TaskID]Holding{}
	for _, p := range s.placements {
		if p.Role != Active && p.Role != Revoked {
			byTask[p.Task] = Holding{
				Copy: report.Copies[p.Task], Standby: p.Role == Standby, Warming: p.Role == Warming, Incoming: p.Role == Incoming,
			}
		}
	}
	for task := range s.view.Owned {
		byTask[task] = Holding{Copy: report.Copies[task], Claimed: true}
	}
	// A worker that has just lost a task, and has not noticed, still calls its copy warm. Nobody keeps that copy up to
	// date any more, so only its position is passed on.
	for _, task := range idleCopies(report.Copies, byTask) {
		byTask[task] = Holding{Copy: Copy{Position: report.Copies[task].Position}}
	}
	for _, task := range report.Done {
		h := byTask[task]
		h.Done = true
		byTask[task] = h
	}
	holdings := make([]Holding, 0, len(byTask))
	for task, h := range byTask {
		h.Task = task
		if task.Partition >= 0 && task.Partition < MaxTasks {
			holdings = append(holdings, h)
		}
	}
	slices.SortFunc(holdings, func(a, b Holding) int { return a.Task.Compare(b.Task) })
	return holdings
}

// idleCopies returns the furthest of the copies that are not in use.
func idleCopies(copies map[TaskID]Copy, inUse map[TaskID]Holding) []TaskID {
	var idle []TaskID
	for task, c := range copies {
		if _, used := inUse[task]; !used && c.Position > 0 {
			idle = append(idle, task)
		}
	}
	slices.SortFunc(idle, func(a, b TaskID) int {
		return cmp.Or(cmp.Compare(copies[b].Position, copies[a].Position), a.Compare(b))
	})
	return idle[:min(len(idle), maxIdleCopies)]
}
