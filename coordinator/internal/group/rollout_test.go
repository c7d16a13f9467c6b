package group

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// fleetMember describes a member of a job whose stage main has four tasks. The outline "new" has a further stage.
type fleetMember struct {
	outline, running  string
	granted           int32
	owns, warm        []int32
	draining, resumes bool
}

func (f fleetMember) candidate(index int) Candidate {
	c := Candidate{MemberID: fmt.Sprint(index), Instance: fmt.Sprint(index), Subscription: Subscription{
		Entered: 9, Granted: f.granted, Outline: f.outline, Running: f.running, Draining: f.draining, Resumes: f.resumes,
		Stages: []Stage{{Name: "main", Partitions: 4, Stateful: true}},
	}}
	if f.outline == "new" {
		c.Stages = append(c.Stages, Stage{Name: "more", Partitions: 1, Stateful: true})
	}
	for _, p := range f.owns {
		c.Holdings = append(c.Holdings, Holding{Task: TaskID{"main", p}, Claimed: true, Copy: Copy{Position: 7, Warm: true}})
	}
	for _, p := range f.warm {
		c.Holdings = append(c.Holdings, Holding{Task: TaskID{"main", p}, Standby: true, Copy: Copy{Position: 7, Warm: true}})
	}
	return c
}

// roles has a letter for each of a member's tasks, in their order.
func roles(t *testing.T, members []Candidate) (running, letters string) {
	t.Helper()
	var all []string
	for _, written := range lead(10, members, Assign) {
		a, err := DecodeAssignment(written.MemberAssignment)
		if err != nil {
			t.Fatal(err)
		}
		own := ""
		for _, p := range a.Tasks {
			own += string("ARSWI"[p.Role])
		}
		running, all = a.Running, append(all, own)
	}
	return running, strings.Join(all, "|")
}

func TestAGroupRunsOneOutlineAtATime(t *testing.T) {
	all := []int32{0, 1, 2, 3}
	old := func(owns ...int32) fleetMember {
		return fleetMember{outline: "old", running: "old", granted: 9, owns: owns}
	}
	leaving := func(f fleetMember) fleetMember { f.draining = true; return f }
	next := func(warm ...int32) fleetMember {
		return fleetMember{outline: "new", running: "old", granted: 9, warm: warm}
	}
	for name, c := range map[string]struct {
		members        []fleetMember
		running, roles string
	}{
		"the first new member warms one share":     {[]fleetMember{old(0, 1), old(2, 3), {outline: "new"}}, "old", "AA|AA|WW"},
		"warm copies take no task":                 {[]fleetMember{old(all...), next(0, 1), next(2, 3)}, "old", "AAAA|SS|SS"},
		"the last old member waits for the copies": {[]fleetMember{leaving(old(all...)), next(0, 1, 2)}, "old", "AAAA|SSSW"},
		"and then gives up everything":             {[]fleetMember{leaving(old(all...)), next(all...)}, "old", "RRRR|SSSS"},
		"but not while another stays":              {[]fleetMember{leaving(old(0, 1)), old(2, 3), next(all...)}, "old", "AA|WWAA|SSSS"},
		"one that is still committing holds it up": {[]fleetMember{leaving(old()), leaving(old(3)), next(all...)}, "old", "|R|SSSS"},
		"the switch":                           {[]fleetMember{leaving(old()), next(all...)}, "new", "|AAAAA"},
		"a restarted old member is remembered": {[]fleetMember{{outline: "old"}, next(all...)}, "old", "AAAA|SSSS"},
		"an old member that thaws is too late": {[]fleetMember{{outline: "old", running: "old"}, {outline: "new", running: "new", granted: 9, owns: all}}, "new", "WWWW|AAAAA"},
		"a member without an outline is old":   {[]fleetMember{{granted: 9, owns: all}, next(all...)}, "old", "AAAA|SSSS"},
		"unless it only passes through":        {[]fleetMember{{draining: true}, next(all...)}, "new", "|AAAAA"},
		"nor does it start a switch":           {[]fleetMember{{draining: true}, old(all...), next(all...)}, "old", "|AAAA|SSSS"},
		"two new outlines":                     {[]fleetMember{next(), {outline: "other", running: "old", granted: 9}}, undecided, "|"},
		"two that start together":              {[]fleetMember{{outline: "old"}, {outline: "new"}}, undecided, "|"},
		"until one finds its own commits":      {[]fleetMember{{outline: "old", running: undecided, resumes: true}, {outline: "new", running: undecided}}, "old", "AAAA|WWWW"},
	} {
		var members []Candidate
		for i, m := range c.members {
			members = append(members, m.candidate(i))
		}
		if running, got := roles(t, members); running != c.running || got != c.roles {
			t.Errorf("%s: %q runs with the roles %s, want %q and %s", name, running, got, c.running, c.roles)
		}
	}
}

func TestAMemberStartsNoTaskThatItInheritsFromAnotherOutline(t *testing.T) {
	s := newScript(t)
	s.cfg.Outline = "new"
	s.enters(7)
	s.syncs(Assignment{Ticket: 999, Running: "old", Tasks: []Placement{{task0, Active}}})
	if view := s.View(); len(view.Owned) > 0 || !view.Waiting {
		t.Fatalf("the view is %+v", view)
	}
	s.enters(8)
	if s.joined.Running != "old" || s.joined.Outline != "new" {
		t.Errorf("it joined with %+v", s.joined)
	}
	s.syncs(Assignment{Running: "old", Done: []string{"main"}})
	if done := s.View().Done; len(done) > 0 {
		t.Errorf("it takes the other outline's stages %q for its own", done)
	}
}

func TestAWaitingMemberRefusesALeaderThatKnowsNoOutlines(t *testing.T) {
	s := newScript(t)
	s.cfg.Outline = "new"
	s.round(1, Assignment{Running: "old"})
	s.round(2, Assignment{Tasks: []Placement{{task0, Active}}})
	if err := s.Next(s.now).Err; !errors.Is(err, ErrOldBuild) || len(s.View().Owned) > 0 {
		t.Errorf("got %v and the view %+v", err, s.View())
	}
}
