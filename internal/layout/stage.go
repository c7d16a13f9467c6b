package layout

import (
	"cmp"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// layStage works out a stage's partition count: the one that is asked for or else, since it may not change, that of
// its existing topics or else that of the stage before.
func (j Job) layStage(l *Layout, stage *graph.Stage) (*Stage, error) {
	naming := j.Naming()
	s := &Stage{Spec: stage, Changelog: l.Topics[naming.Changelog(stage.Name)], redrive: naming.Redrive(stage.Name)}
	asked, err := l.Asked(stage)
	if err != nil {
		return nil, err
	}
	first, err := j.withRekeys(l, stage, asked)
	if err != nil {
		return nil, err
	}
	s.Partitions = cmp.Or(first.Partitions, s.Changelog.Partitions)
	if s.Partitions == 0 {
		s.Partitions = l.Stages[stage.Inputs[0].Writers[0].Name].Partitions
	}
	if err := j.checkCount(s, first); err != nil {
		return nil, err
	}
	if err := j.checkRule(stage); err != nil {
		return nil, err
	}
	l.Internal = append(l.Internal, topics.Changelog(naming.Changelog(stage.Name), s.Partitions))
	for _, in := range stage.Inputs {
		if in.Rekey {
			l.Internal = append(l.Internal, topics.Repartition(naming.Topic(in), s.Partitions))
		}
		s.Inputs = append(s.Inputs, l.Topics[naming.Topic(in)])
	}
	if redrive, exists := l.Topics[s.redrive]; exists {
		s.Inputs = append(s.Inputs, redrive)
	}
	for _, in := range stage.Inputs {
		if handover := naming.Handover(in); handover != "" {
			l.Internal = append(l.Internal, topics.Handover(handover, s.Partitions, l.Topics[in.Name].MaxBytes()))
			s.Inputs = append(s.Inputs, l.Topics[handover])
		}
	}
	return s, nil
}

// Asked returns the partition count that a stage's code and the user's topics ask for, which is zero if they leave
// it open. The name is that of the topic which asks, if one does.
func (l *Layout) Asked(stage *graph.Stage) (first topics.Info, err error) {
	for _, in := range stage.Inputs {
		switch t := l.Topics[in.Name]; {
		case in.Rekey:
		case first.Name == "", stage.Pattern != nil && t.Partitions > first.Partitions:
			first = t
		case stage.Pattern == nil && t.Partitions != first.Partitions:
			return first, unalike(stage, first, t)
		}
	}
	if first.Name != "" && stage.Partitions != 0 && stage.Partitions != first.Partitions {
		return first, failure.Refuse("stage %s is declared to have %d partitions, and reads %s, which has %d: leave out processor.Partitions, or read that topic through a Rekey",
			stage.Name, stage.Partitions, first.Name, first.Partitions)
	}
	first.Partitions = cmp.Or(first.Partitions, stage.Partitions)
	return first, nil
}

// withRekeys returns the first existing re-key if nothing is asked for. One that has too few partitions is grown.
func (j Job) withRekeys(l *Layout, stage *graph.Stage, asked topics.Info) (first topics.Info, err error) {
	first = asked
	for _, in := range stage.Inputs {
		switch t, exists := l.Topics[j.Naming().Topic(in)]; {
		case !exists || !in.Rekey:
		case first.Partitions == 0:
			first = t
		case first.Name == "" && t.Partitions != first.Partitions:
			return first, changelog.Redeclared(stage.Name, t.Partitions, first.Partitions).Refusal()
		case t.Partitions > first.Partitions:
			return first, unalike(stage, first, t)
		}
	}
	return first, nil
}

func unalike(stage *graph.Stage, a, b topics.Info) error {
	remedy := "give both the same count"
	if stage.Stateful() {
		remedy += " (and then, if the stage has run, move its state with --rescale)"
	}
	return failure.Refuse("stage %s reads %s, with %d partitions, and %s, with %d: its inputs must be partitioned alike, so %s, re-key one of them or read it in another stage",
		stage.Name, a.Name, a.Partitions, b.Name, b.Partitions, remedy)
}

// checkCount refuses a count that the stage's changelog cannot follow.
func (j Job) checkCount(s *Stage, first topics.Info) error {
	had := s.Changelog.Partitions
	shrunk, grownUnderState := had > s.Partitions && s.Spec.Pattern == nil, had > 0 && had < s.Partitions && s.Spec.Stateful()
	switch {
	case !shrunk && !grownUnderState:
		return nil
	case first.Name == "":
		return changelog.Redeclared(s.Spec.Name, had, s.Partitions).Refusal()
	}
	return changelog.Repartitioned(j.Name, s.Spec.Name, first.Name, had, s.Partitions).Refusal()
}

// checkRule refuses an input that is said to follow another rule than the one by which a rescale has placed the state.
func (j Job) checkRule(stage *graph.Stage) error {
	placed, rescaled := j.Generation.Rules[stage.Name]
	for _, in := range stage.Inputs {
		if rule := in.Rule(); rescaled && stage.Stateful() && rule.IsHash() && rule != placed {
			return failure.Refuse("a rescale has placed the state of stage %s by %s, and %q is partitioned by %s: call PartitionedBy(%s) on it if it is a re-key, or read it through one",
				stage.Name, placed, in.Name, rule, placed.GoName())
		}
	}
	return nil
}
