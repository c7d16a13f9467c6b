package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// RetiredShape marks a table whose keys are still being deleted.
const RetiredShape = "retired"

// Retires reports whether the plan drops an input topic on purpose.
func (p *Plan) Retires(job, topic string) bool {
	plain := names.Plain(job, topic)
	return slices.ContainsFunc(p.Retired, func(name string) bool {
		return topic == name || plain == names.Repartition(job, name) || plain == names.Redrive(job, name) || plain == names.Handover(job, name)
	})
}

// StoredName is the name that the user gave to what a table is part of.
func StoredName(table string) string {
	name, _, _ := strings.Cut(table, "/")
	return name
}

// CheckRelease refuses a build that would misread, or silently abandon, what an earlier one committed.
func (p *Plan) CheckRelease(job string, stage *Stage, last changelog.Commit) error {
	if err := stage.checkRekeyRules(job, last); err != nil {
		return err
	}
	for _, in := range last.Inputs {
		plain := names.Plain(job, in.Topic)
		read := slices.ContainsFunc(stage.Inputs, func(s *Input) bool { return s.Topic(job) == plain || names.Handover(job, s.Name) == plain })
		if !read && p.Matches(job, stage, in.Topic) {
			return LostMatch(in.Topic)
		}
		if !read && plain != names.Redrive(job, stage.Name) && !p.Retires(job, in.Topic) {
			return DroppedInput(job, in.Topic)
		}
	}
	for _, rekey := range RekeysOf(last) {
		if topic := names.Repartition(job, rekey); !p.hasRekey(rekey) && !p.Retires(job, topic) {
			return DroppedInput(job, topic)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(last.Tables)) {
		i := slices.IndexFunc(stage.Tables, func(t *Table) bool { return t.Name == name })
		switch shape := last.Tables[name]; {
		case i < 0 && shape != RetiredShape && !slices.Contains(p.Retired, StoredName(name)):
			return p.droppedTable(stage, StoredName(name))
		case i >= 0 && stage.Tables[i].Shape != shape:
			return fmt.Errorf("%q is stored as %q, and this build would read it as %q: roll back, or give it a new name and call job.Retire(%[1]q)", StoredName(name), shape, stage.Tables[i].Shape)
		}
	}
	if err := checkLookupsAreWhole(job, stage, last); err != nil {
		return err
	}
	_, _, err := stage.FollowTypes(last)
	return err
}

func (p *Plan) hasRekey(name string) bool {
	return slices.ContainsFunc(p.Stages, func(s *Stage) bool {
		return slices.ContainsFunc(s.Rekeys, func(to *Input) bool { return to.Name == name })
	})
}

// droppedTable is the refusal of a build whose stage no longer has the state of that name.
func (p *Plan) droppedTable(stage *Stage, name string) error {
	for _, other := range p.Stages {
		if other != stage && slices.ContainsFunc(other.Tables, func(t *Table) bool { return t.Name == name }) {
			return fmt.Errorf("%q has moved from stage %s to stage %s, and its state cannot follow: roll back, or give it a new name, under which it starts empty, and call job.Retire(%[1]q)",
				name, stage.Name, other.Name)
		}
	}
	return fmt.Errorf("stage %s has state under the name %q, which this build lacks: roll back, or call job.Retire(%[2]q) to delete it", stage.Name, name)
}

// DroppedInput is the refusal of a build that no longer reads a topic.
func DroppedInput(job, topic string) error {
	if rekey, ok := names.RekeyOf(job, topic); ok {
		return fmt.Errorf("the job has run the re-key %q, which this build lacks: roll back, or call job.Retire(%[1]q), which abandons the records "+
			"that wait in it and, if its stage goes too, all of that stage's tables, timers and windows", rekey)
	}
	return fmt.Errorf("the job has read topic %s, which this build does not: roll back, or call job.Retire(%[1]q) if that is meant", topic)
}

// LostMatch is the refusal of a job whose pattern has matched a topic that is gone.
func LostMatch(topic string) error {
	return fmt.Errorf("topic %s, which the job has read by a pattern, was deleted, perhaps with records that were not read yet: call job.Retire(%[1]q) if that is meant", topic)
}
