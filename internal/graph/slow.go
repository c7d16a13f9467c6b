package graph

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// The kinds of [Step] that make slow calls.
const (
	ReadKind   = "map-async"
	EffectKind = "effect"
)

// EffectShape is the shape of the table that holds an effect's requests.
const EffectShape = "effect"

// Slow is a step whose calls run beside the task, many at once: a read, or an effect.
type Slow struct {
	Index  int // in Stage.Slow
	Name   string
	Limits calls.Limits
	Code   Code    // makes one call
	Outbox *Outbox // nil for a read
}

// Outbox is where an effect's requests wait. Package task lays it out.
type Outbox struct {
	Requests, Keys, Ready, Counts *Table

	Backlog int  // from so many requests on, the task reads no input
	Code    Code // decodes a request
}

func (b *Builder) slow(stage *Stage, name string, limits calls.Limits, code Code) *Slow {
	s := &Slow{Index: len(stage.Slow), Name: name, Limits: limits.WithDefaults(), Code: code}
	if err := s.Limits.Check(); err != nil {
		b.Refuse(fmt.Errorf("%q: %w", name, err))
	}
	if slices.Contains(b.plan.SlowSteps(), name) {
		b.Refuse(fmt.Errorf("the name %q is used twice: each MapAsync and effect needs its own", name))
	}
	stage.Slow = append(stage.Slow, s)
	return s
}

// Effect declares an effect and its tables.
func (b *Builder) Effect(stage *Stage, name string, limits calls.Limits, code Code) *Slow {
	s := b.slow(stage, name, limits, code)
	s.Outbox = &Outbox{
		Requests: b.Table(stage, name, "", EffectShape).KeyCounted(),
		Keys:     b.Table(stage, name, "keys", "range"),
		Ready:    b.Table(stage, name, "ready", QueueShape),
		Counts:   b.Table(stage, name, "counts", CounterShape),
	}
	s.Outbox.Requests.Route.Chosen = true
	b.Step(stage, EffectKind, name)
	stage.HasHandlers = true
	return s
}

// Read declares the calls of a step of [ReadKind]. That step, and those that lead to it, then run ahead of the
// record that the task is handling. So none of them may use state.
func (b *Builder) Read(stage *Stage, step int, limits calls.Limits, code Code) *Slow {
	name := b.plan.Steps[step].Name
	b.Refuse(names.Check("MapAsync", name))
	for i, before := range b.plan.stepsUpTo(step) {
		b.ahead[i] = true
		if why := b.plan.whyNotAhead(i); why != "" {
			b.Refuse(fmt.Errorf("MapAsync %q cannot follow %s, which %s: insert a Rekey just before it", name, before.label(), why))
			break
		}
		for _, in := range stage.Inputs {
			in.ReadAhead = in.ReadAhead || before.reads() && before.Name == in.Name
		}
	}
	return b.slow(stage, name, limits, code)
}

// RunsAhead reports whether a step leads to a read, or is one. It is final once everything has been declared.
func (b *Builder) RunsAhead(step int) bool { return b.ahead[step] }

// whyNotAhead is empty for a step that can take a record before those in front of it have been handled.
func (p *Plan) whyNotAhead(step int) string {
	switch s := p.Steps[step]; s.Kind {
	case "from", "re-key", "filter", "branch", "map", "flat-map", ReadKind:
		return ""
	case "merge":
		for _, before := range p.stepsUpTo(step) {
			if before.Kind == ReadKind {
				return fmt.Sprintf("gets a key's records out of order while %q is slow", before.Name)
			}
		}
		return ""
	case "join":
		if readsGlobal := len(s.After) == 1; readsGlobal {
			return ""
		}
	}
	return "keeps state"
}

// ReadsAhead reports whether one of the stage's inputs is read ahead.
func (s *Stage) ReadsAhead() bool {
	return slices.ContainsFunc(s.Inputs, func(in *Input) bool { return in.ReadAhead })
}

// SlowSteps names the job's reads and effects.
func (p *Plan) SlowSteps() (steps []string) {
	for _, stage := range p.Stages {
		for _, s := range stage.Slow {
			steps = append(steps, s.Name)
		}
	}
	return steps
}

// retiredEffects says what it means that this build lacks effects of the last commit.
func (s *Stage) retiredEffects(last changelog.Commit) (changes []string) {
	for _, name := range slices.Sorted(maps.Keys(last.Tables)) {
		kept := slices.ContainsFunc(s.Slow, func(s *Slow) bool { return s.Outbox != nil && s.Name == name })
		if last.Tables[name] == EffectShape && !kept {
			changes = append(changes, fmt.Sprintf("requests of the effect %q that have no result yet are dropped, whether or not its service has acted", name))
		}
	}
	return changes
}
