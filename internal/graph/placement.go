package graph

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/keycodec"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/schemaid"
)

// Keys is what a job has declared of an input's keys.
type Keys struct {
	Rule    partitioner.Rule
	Speller keycodec.Speller // nil if each key has one spelling
	IDs     schemaid.Mover   // of a view's re-key, which has no Speller
	Codec   string           // see [keycodec.Name]
}

// Rule is how the input is known to be partitioned. A view's changes go by the rule that is named in their stage.
func (in *Input) Rule() partitioner.Rule {
	if in.FromView {
		for _, other := range in.Stage.Inputs {
			if other.Keys.Rule.IsHash() {
				return other.Keys.Rule
			}
		}
	}
	if in.Rekey {
		return cmp.Or(in.Keys.Rule, partitioner.Murmur2)
	}
	return in.Keys.Rule
}

// NameRule declares how an input is partitioned.
func (b *Builder) NameRule(in *Input, rule partitioner.Rule) {
	if rule == partitioner.Unnamed {
		return
	}
	if !rule.IsHash() && (in.Rekey || rule != partitioner.Own) {
		b.Refuse(fmt.Errorf("%q cannot be partitioned by the rule %q: name Murmur2, CRC32 or FNV1a", in.Name, rule))
	}
	in.Keys.Rule = rule
	b.Last(func() {
		for _, other := range in.Stage.Inputs {
			if in.Stage.Stateful() && rule.IsHash() && other.Rule().IsHash() && other.Rule() != rule {
				b.Refuse(fmt.Errorf("%q is partitioned by %s and %q by %s, so their keys would not meet in stage %s: give both one partitioner with PartitionedBy, or read a topic through a Rekey",
					in.Name, rule, other.Name, other.Rule(), in.Stage.Name))
				return
			}
		}
	})
}

// Home says by which rule to find the task that holds a key. Unless that is sure, any other task may hold it too.
func (s *Stage) Home() (rule partitioner.Rule, sure bool) {
	sure = true
	for _, in := range s.Inputs {
		if in.Rule().IsHash() {
			rule = in.Rule()
		}
		// A query has the canonical form of a key, and a producer may have hashed another.
		// Nor is a schema's id hashed if it travels in a header.
		hashedAsIs := in.Keys.Speller == nil || in.Rekey && !in.Keys.Speller.IDs().WritesHeader()
		sure = sure && in.Keys.Rule.IsHash() && hashedAsIs
	}
	return rule, sure
}

// JoinedWith lists the inputs whose records meet those of in by key, in a join or a window.
func (p *Plan) JoinedWith(in *Input) (inputs []string) {
	for i, step := range p.Steps {
		byKey := step.Kind == "aggregate" || step.Kind == ViewKind || step.Kind == "join" && len(step.After) > 1 // With one side, it reads a global table.
		if !byKey || step.Stage != in.Stage.Name {
			continue
		}
		var sources []string
		for _, before := range p.stepsUpTo(i) {
			if before.reads() {
				sources = append(sources, before.Name)
			}
		}
		if slices.Contains(sources, in.Name) {
			inputs = append(inputs, sources...)
		}
	}
	return inputs
}

// The kinds of [Step] that fill a view from a stream, and that make a stream of one.
const (
	ViewKind    = "view"
	ChangesKind = "changes"
)

func (s Step) reads() bool { return s.Kind == "from" || s.Kind == "re-key" }

// PassesRecordsOn reports whether each record comes to a step in the call that read it, and none out of a window, a
// stream join or a view.
func (b *Builder) PassesRecordsOn(step int) bool {
	for _, s := range b.plan.stepsUpTo(step) {
		joinsStreams := s.Kind == "join" && len(s.After) > 1 && b.plan.Steps[s.After[1]].Kind != "lookup"
		if joinsStreams || s.Kind == "aggregate" || s.Kind == ChangesKind {
			return false
		}
	}
	return true
}

// stepsUpTo yields a step and all that feed it within its stage, with their numbers, from the last to the first.
func (p *Plan) stepsUpTo(step int) iter.Seq2[int, Step] {
	return func(yield func(int, Step) bool) {
		feeds := map[int]bool{step: true}
		for i := step; i >= 0; i-- { // A step is declared after those that feed it.
			s := p.Steps[i]
			if !feeds[i] {
				continue
			}
			if !yield(i, s) {
				return
			}
			for _, before := range s.After {
				feeds[before] = feeds[before] || !s.reads()
			}
		}
	}
}
