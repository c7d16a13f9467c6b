package coordinator

import "slices"

// Members are ranked for standbys by how many they have, plus these handicaps.
const (
	busyHandicap      = 4 // so a spare worker takes this many before a busy one takes any
	probationHandicap = 1 << 24
)

type standbyPlacer struct {
	*plan
	*ladder
	wanted int
	racks  int
}

// chooseStandbys keeps the standbys that exist, adds those that are missing, and then moves some where that
// reaches another rack or evens out the members.
func (p *plan) chooseStandbys() {
	s := newStandbyPlacer(p)
	if s.wanted == 0 {
		return
	}
	var settled []*taskPlan
	for i := range p.tasks {
		t := &p.tasks[i]
		if !t.stateful || t.home == nobody {
			continue
		}
		s.adopt(t, func(c heldCopy) bool { return c.Standby && c.Warm })
		s.adopt(t, func(c heldCopy) bool { return c.Standby })
		// A task on the move gets no new standby: its old owner is about to be one for free.
		if !t.warming && (t.owner == nobody || t.owner == t.home) {
			s.adopt(t, func(c heldCopy) bool { return !s.rackTaken(t, c.member) || s.racks == 1 })
			settled = append(settled, t)
		}
	}
	for _, t := range settled {
		s.fill(t)
	}
	for s.improve(settled, false) || s.improve(settled, true) {
		continue
	}
}

func newStandbyPlacer(p *plan) *standbyPlacer {
	s := &standbyPlacer{plan: p}
	load := make([]int, len(p.members))
	for i := range p.tasks {
		if target := p.tasks[i].target; target != nobody {
			load[target] = busyHandicap
		}
	}
	racks := map[string]bool{}
	for m := range p.members {
		member := &p.members[m]
		if member.Probation {
			load[m] += probationHandicap
		}
		if !member.Draining {
			s.wanted = max(s.wanted, member.Standbys)
			racks[member.Rack] = true
		}
	}
	s.racks = len(racks)
	s.ladder = newLadder(load, func(m int) bool { return !p.members[m].Draining })
	return s
}

func (s *standbyPlacer) free(t *taskPlan, member int) bool {
	busy := member == t.home || member == t.owner || t.warming && member == t.target
	return !busy && s.takes(member, t) && !slices.Contains(t.standbys, member)
}

func (s *standbyPlacer) rackTaken(t *taskPlan, member int) bool {
	same := func(other int) bool { return s.members[other].Rack == s.members[member].Rack }
	return same(t.home) || slices.ContainsFunc(t.standbys, same)
}

func (s *standbyPlacer) place(t *taskPlan, member int) {
	t.standbys = append(t.standbys, member)
	s.add(member, 1)
}

func (s *standbyPlacer) adopt(t *taskPlan, suits func(heldCopy) bool) {
	for _, c := range t.copies {
		if len(t.standbys) < s.wanted && s.free(t, c.member) && suits(c) {
			s.place(t, c.member)
		}
	}
}

func (s *standbyPlacer) fill(t *taskPlan) {
	for len(t.standbys) < s.wanted {
		member := s.best(t)
		if member == nobody {
			return
		}
		s.place(t, member)
	}
}

// best returns the least loaded member on a rack that has no copy yet, or else on any rack.
func (s *standbyPlacer) best(t *taskPlan) int {
	if s.racksUsed(t) < s.racks {
		if member := s.lightest(func(m int) bool { return s.free(t, m) && !s.rackTaken(t, m) }); member != nobody {
			return member
		}
	}
	return s.lightest(func(m int) bool { return s.free(t, m) })
}

// racksUsed counts the racks of takers on which the task has a copy.
func (s *standbyPlacer) racksUsed(t *taskPlan) int {
	racks := make([]string, 0, 8)
	if !s.members[t.home].Draining {
		racks = append(racks, s.members[t.home].Rack)
	}
	for _, member := range t.standbys {
		if rack := s.members[member].Rack; !slices.Contains(racks, rack) {
			racks = append(racks, rack)
		}
	}
	return len(racks)
}

// improve moves each standby that has a strictly better place, and reports whether any did. Warm copies are worth
// more, so they are looked at only when asked for.
func (s *standbyPlacer) improve(tasks []*taskPlan, warm bool) (moved bool) {
	for _, t := range tasks {
		for range len(t.standbys) {
			from := t.standbys[0]
			t.standbys = slices.Delete(t.standbys, 0, 1)
			to := from
			if t.copyOn(from).Warm == warm {
				to = s.better(t, from)
			}
			t.standbys = append(t.standbys, to)
			if to != from {
				s.add(from, -1)
				s.add(to, 1)
				moved = true
			}
		}
	}
	return moved
}

func (s *standbyPlacer) better(t *taskPlan, from int) int {
	to := s.best(t)
	sharedBefore, sharedAfter := s.rackTaken(t, from), s.rackTaken(t, to)
	if sharedBefore && !sharedAfter || sharedBefore == sharedAfter && s.load[from] >= s.load[to]+2 {
		return to
	}
	return from
}
