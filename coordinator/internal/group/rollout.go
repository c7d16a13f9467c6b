package group

import "slices"

// An outline names what a build reads and stores. A group runs one outline at a time, since a build cannot go on from
// what a build of another outline has committed. Members of any other outline wait: they own no task, and keep copies
// warm. When the last member of the running outline has given up its tasks, those that waited take all of them.
//
// The members are the group's memory of which outline runs. Each repeats in its join what its last assignment said.

// undecided stands for the running outline while the members have several, and none of them has a prior right.
const undecided = "?"

// runningOutline returns the outline whose members may own tasks. It is empty if no member names one.
func runningOutline(members []Candidate) string {
	var present []string
	resumed := ""
	for i := range members {
		m := &members[i]
		if m.isLeaving() {
			continue
		}
		if !slices.Contains(present, m.Outline) {
			present = append(present, m.Outline)
		}
		if m.Resumes && resumed == "" {
			resumed = m.Outline
		}
	}
	last := lastRunning(members)
	// A member without an outline works with whichever runs, and so keeps that one running.
	lastGoesOn := slices.Contains(present, last) || slices.Contains(present, "")
	present = slices.DeleteFunc(present, func(outline string) bool { return outline == "" })
	switch {
	case last != "" && last != undecided && lastGoesOn:
		return last
	case len(present) == 0:
		return last
	case len(present) == 1:
		return present[0]
	case resumed != "":
		return resumed
	}
	return undecided
}

// lastRunning returns the running outline as of the latest assignment that any member has seen.
func lastRunning(members []Candidate) (outline string) {
	latest := int32(-1)
	for i := range members {
		if m := &members[i]; m.Running != "" && m.Granted > latest {
			outline, latest = m.Running, m.Granted
		}
	}
	return outline
}

// isLeaving reports whether the member will never commit again: it owns nothing, and takes nothing.
func (s *Subscription) isLeaving() bool {
	return s.Draining && !slices.ContainsFunc(s.Holdings, func(h Holding) bool { return h.Claimed })
}

// waits reports whether a member of one outline must stand by while the other runs.
func waits(outline, running string) bool { return outline != "" && running != "" && outline != running }

// hideWaiting returns the members as the assignor is to see them. One that waits declares nothing and takes nothing.
// Its claims stay, so that no task of its goes to another member in the same round.
func hideWaiting(members []Candidate, running string) []Candidate {
	if !slices.ContainsFunc(members, func(m Candidate) bool { return waits(m.Outline, running) }) {
		return members
	}
	members = slices.Clone(members)
	for i := range members {
		m := &members[i]
		if !waits(m.Outline, running) {
			continue
		}
		var claims []Holding
		for _, h := range m.Holdings {
			if h.Claimed {
				claims = append(claims, Holding{Task: h.Task, Claimed: true})
			}
		}
		m.Stages, m.Holdings, m.Draining, m.Standbys = nil, claims, true, 0
	}
	return members
}

// rollout spreads copies over the members that wait, so that the tasks are warm when their turn comes.
type rollout struct {
	members []Candidate
	waiting []int          // those that are not draining
	open    []TaskID       // the tasks that have state, and that some waiting member declares
	holder  map[TaskID]int // who is to keep each copy
	load    map[int]int
	limit   int // of each load
}

// prepareWaiting adds the waiting members' copies to the placements. If all members of the running outline want to
// leave and every copy is warm, it also revokes their tasks. The next round then finds only those that waited.
func prepareWaiting(members []Candidate, running string, placements [][]Placement) {
	r := &rollout{members: members, holder: map[TaskID]int{}, load: map[int]int{}}
	staying := 0
	for i := range members {
		switch m := &members[i]; {
		case m.Draining:
		case waits(m.Outline, running):
			r.waiting = append(r.waiting, i)
		default:
			staying++
		}
	}
	if len(r.waiting) == 0 {
		return
	}
	r.findOpen(AllStages(hideWaiting(members, running)))
	// The first member to wait must not have to hold the whole state. It gets as much as one that runs.
	sharers := max(len(r.waiting), staying)
	r.limit = (len(r.open) + sharers - 1) / sharers
	r.follow(func(h Holding) bool { return h.Standby || h.Warming })
	r.follow(func(h Holding) bool { return h.Position > 0 })
	r.spreadRest()
	allWarm := r.place(placements)
	if staying == 0 && allWarm {
		revokeAll(placements)
	}
}

func (r *rollout) findOpen(running []Stage) {
	for _, stage := range running {
		for partition := range stage.Partitions {
			task := TaskID{stage.Name, partition}
			if stage.Stateful && slices.ContainsFunc(r.waiting, func(m int) bool { return r.members[m].Declares(task) }) {
				r.open = append(r.open, task)
			}
		}
	}
}

// give makes a member the holder of a task's copy, unless there is one already or the member has no room.
func (r *rollout) give(task TaskID, member int) {
	_, held := r.holder[task]
	_, open := slices.BinarySearchFunc(r.open, task, TaskID.Compare)
	if open && !held && r.load[member] < r.limit && r.members[member].Declares(task) {
		r.holder[task] = member
		r.load[member]++
	}
}

// follow leaves the wanted copies where they are.
func (r *rollout) follow(wanted func(Holding) bool) {
	for _, member := range r.waiting {
		for _, h := range r.members[member].Holdings {
			if wanted(h) {
				r.give(h.Task, member)
			}
		}
	}
}

// spreadRest deals the other tasks out in turn, so that each stage spreads.
func (r *rollout) spreadRest() {
	next := 0
	for _, task := range r.open {
		for range r.waiting {
			if _, held := r.holder[task]; held {
				break
			}
			r.give(task, r.waiting[next%len(r.waiting)])
			next++
		}
	}
}

// place reports whether every copy is warm. A member is asked for [MaxWarmups] at a time.
func (r *rollout) place(placements [][]Placement) (allWarm bool) {
	warmups := map[int]int{}
	for _, task := range r.open {
		member, held := r.holder[task]
		switch {
		case !held, slices.ContainsFunc(placements[member], func(p Placement) bool { return p.Task == task }):
		case r.members[member].holding(task).Warm:
			placements[member] = append(placements[member], Placement{task, Standby})
		case warmups[member] < MaxWarmups:
			placements[member] = append(placements[member], Placement{task, Warming})
			warmups[member]++
		}
	}
	for _, member := range r.waiting {
		slices.SortFunc(placements[member], func(a, b Placement) int { return a.Task.Compare(b.Task) })
	}
	return len(warmups) == 0
}

func (s *Subscription) holding(task TaskID) Holding {
	i, found := slices.BinarySearchFunc(s.Holdings, task, func(h Holding, task TaskID) int { return h.Task.Compare(task) })
	if !found {
		return Holding{}
	}
	return s.Holdings[i]
}

func revokeAll(placements [][]Placement) {
	for _, own := range placements {
		for i := range own {
			if own[i].Role == Active {
				own[i].Role = Revoked
			}
		}
	}
}
