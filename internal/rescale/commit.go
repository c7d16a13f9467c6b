package rescale

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// commit returns a new task's first commit, without its number.
func (s *stage) commit(partition int32, made map[string]topics.Info) changelog.Commit {
	sources := s.sourcesOf(partition)
	latest := slices.MaxFunc(sources, func(a, b *oldTask) int { return cmp.Compare(a.last.Number, b.last.Number) })
	c := latest.last
	c.Stage, c.Tables, c.Inputs = s.Name, map[string]string{}, s.inputsOf(partition, made)
	for _, t := range sources {
		for _, feature := range t.last.Requires {
			c.Require(feature)
		}
		for _, table := range s.Tables {
			if _, had := t.last.Tables[table.Name]; had && !s.refill[table.Name] {
				c.Tables[table.Name] = table.Shape
			}
		}
		// Sources that different releases ran last may hold values of either.
		if !maps.Equal(t.last.Types, latest.last.Types) {
			c.Types, _, _ = s.FollowTypes(latest.last) // Each source has passed this already.
		}
	}
	s.mergeTimes(&c, sources)
	if s.moves() {
		c.Busy = s.ReportsProgress() // Results that a source owed may now be this task's.
	}
	if len(s.to.Handovers(s.Stage)) > 0 {
		c.Require(changelog.Handover)
	}
	return c
}

func (s *stage) inputsOf(partition int32, made map[string]topics.Info) (inputs []changelog.Input) {
	own := func(topic string) changelog.Input {
		return changelog.Input{Topic: topic, TopicID: made[topic].ID, Partitions: s.count}
	}
	sources := s.sourcesOf(partition)
	var handovers []changelog.Input
	for _, in := range s.Inputs {
		var at changelog.Input
		switch {
		case in.Rekey:
			at = own(s.to.Topic(in))
			at.Watermarks, at.Floor = s.leastTimeIn(in, sources), s.floorOf(in, partition)
		case partition >= s.topicOf(in).Partitions:
			continue // A pattern's topics may differ in their counts.
		case s.handsOver(in):
			at = s.placeAfterHandover(in, partition)
		default:
			at = s.place(in, partition)
		}
		at.Fills = append([]string{}, in.Fills...) // The check of the release has shown that they are whole.
		inputs = append(inputs, at)
		if s.hasHandover(in) {
			handover := own(s.to.Handover(in))
			handover.Watermarks = s.leastTimeIn(in, sources)
			handovers = append(handovers, handover)
		}
	}
	if s.redriven {
		inputs = append(inputs, own(s.to.Redrive(s.Name)))
	}
	return append(inputs, handovers...)
}

func (s *stage) placeAfterHandover(in *graph.Input, partition int32) changelog.Input {
	topic, done := s.topicOf(in), s.handedOver[in][partition]
	mark := s.markAfterHandover(in, partition)
	at := changelog.Input{Topic: topic.Name, TopicID: topic.ID, Partitions: topic.Partitions, Offset: done.all}
	if in.KeepsTime() {
		at.Watermarks = []int64{mark}
	}
	at.Search = &changelog.Search{
		Offset: done.strays, Mark: max(mark, done.strayMark), Until: s.move.config.Now.Add(task.SearchFor).UnixMilli(),
		Ended: partition >= s.was(), // A producer that goes by the old count does not know this partition.
	}
	return at
}
