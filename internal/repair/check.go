package repair

import (
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/changelog"
)

// checkState refuses to keep state that is incomplete. A new commit record would vouch for it.
func (p *planner) checkState() error {
	if p.DropState && p.To.kind == overGap {
		return errors.New("accepting a gap keeps state: to drop it, say where to go with --to")
	}
	for _, o := range p.offsets.Sorted() {
		number, err := changelog.ParseOffsetMetadata(o.Metadata)
		if err != nil {
			return fmt.Errorf("group %s, %s[%d]: %w: use the lockstep command of the release that wrote it", p.name, o.Topic, o.Partition, err)
		} else if number == droppingNumber && !p.DropState {
			return errors.New("a reset with --drop-state was interrupted: run it again")
		}
	}
	for _, st := range p.stages {
		if err := p.checkStage(st); err != nil && !p.DropState {
			return p.stateLost(err)
		}
	}
	return nil
}

// checkStage returns the first finding that no move of an offset can mend.
func (p *planner) checkStage(st *stage) error {
	inputs := st.inputs()
	for index, t := range st.tasks {
		record := changelog.TaskRecord{Job: p.name, Stage: st.name, Changelog: st.changelog.Partition(int32(index)), Head: t.head, Tail: t.Tail}
		for _, topic := range inputs {
			record.Sources = append(record.Sources, p.source(topic, int32(index)))
		}
		for _, finding := range changelog.Judge(record).Findings {
			// A rescale mends a changed count, and needs the offsets mended first.
			beforeRescale := finding.Problem == changelog.CountChanged && !p.To.absolute()
			if finding.SpoilsState() && !beforeRescale {
				return errors.New(finding.Cause)
			}
		}
	}
	return nil
}

func (p *planner) source(topic string, partition int32) changelog.Source {
	source := changelog.Source{Topic: p.topics[topic], Redrive: p.redrives(topic)}
	source.Topic.Name = topic // Even if it does not exist.
	if o, committed := p.offsets.Lookup(topic, partition); committed {
		number, _ := changelog.ParseOffsetMetadata(o.Metadata) // checkState has refused any that does not parse.
		source.Group = &changelog.GroupOffset{Offset: o.At, Number: number}
	}
	return source
}

func (p *planner) stateLost(cause error) error {
	return fmt.Errorf("%w; the job's state cannot be kept: go back to a savepoint with --restore, or reset with --drop-state", cause)
}
