package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Unknown stands for an offset that is not known.
const Unknown int64 = -1

// Request says what a reset is to do.
type Request struct {
	To Target
	// Inputs are the topics to move. None means all that the user's code reads, and for [AcceptGap] and the zero
	// Target the job's own as well.
	Inputs    []string
	DropState bool
}

// Plan is what a reset does.
type Plan struct {
	Moves   []Move
	Dropped []Dropped
	Notes   []string // what the operator should know first
	// Changes is false if Kafka already holds what was asked for.
	Changes bool
}

// Move is the job's place in one input partition, before and after.
type Move struct {
	Topic     string
	Partition int32
	From      int64 // the next offset that the job's state expects, or Unknown
	To        int64
	Group     int64 // the group's committed offset, or Unknown
	Recreated bool  // the job knew another topic of this name

	rewinds bool // the commit record is to say that the input is at its start, even if it does not move
}

// Dropped is a topic that is deleted with the job's state, and created again empty.
type Dropped struct {
	Topic      string
	Partitions int32 // zero leaves it to the workers to create it
}

func (p *Plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// planner makes a plan from a survey.
type planner struct {
	*Job
	*survey
	Request
	Plan
	given map[fetch.Partition]int64
	// replacements is each dropped topic as the cluster has agreed to create it.
	replacements map[string]topics.Spec
}

func (j *Job) plan(ctx context.Context, request Request, open onOpen) (*planner, error) {
	s, err := j.survey(ctx, open)
	if err != nil {
		return nil, err
	}
	p := &planner{Job: j, survey: s, Request: request}
	for _, step := range []func() error{func() error { return j.checkKnown(s) }, p.checkSink, p.checkState, p.choose, p.planDrops} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, topic := range s.inputs() {
		if err := p.planInput(ctx, topic); err != nil {
			return nil, err
		}
	}
	if err := p.planReplacements(ctx); err != nil {
		return nil, err
	}
	p.Changes = p.DropState || slices.ContainsFunc(p.Moves, Move.changes)
	p.advise()
	return p, nil
}

func (m Move) changes() bool { return m.To != m.From || m.To != m.Group || m.rewinds }

// choose checks the topics and offsets that the request names.
func (p *planner) choose() error {
	known := p.inputs()
	sources := slices.DeleteFunc(slices.Clone(known), p.internal)
	check := func(topic string) error {
		if !slices.Contains(known, topic) {
			return fmt.Errorf("job %s does not read topic %q: its inputs are %q", p.name, topic, known)
		}
		if _, exists := p.topics[topic]; !exists {
			return fmt.Errorf("topic %s does not exist: create it first, or start the job if the topic is its own", topic)
		}
		return nil
	}
	for _, topic := range p.Inputs {
		if err := check(topic); err != nil {
			return err
		}
	}
	if len(p.Inputs) > 0 {
		sources = p.Inputs
	}
	p.given = map[fetch.Partition]int64{}
	for _, g := range p.To.offsets {
		if g.topic == "" && len(sources) != 1 {
			return fmt.Errorf("%d=%d may mean any of %q: write TOPIC:%[1]d=%[2]d", g.partition, g.offset, sources)
		} else if g.topic == "" {
			g.topic = sources[0]
		}
		if err := check(g.topic); err != nil {
			return err
		}
		at := p.topics[g.topic].Partition(g.partition)
		switch _, twice := p.given[at]; {
		case twice:
			return fmt.Errorf("%s is given twice", at)
		case g.partition >= p.topics[g.topic].Partitions:
			return fmt.Errorf("topic %s has no partition %d", g.topic, g.partition)
		case len(p.Inputs) > 0 && !slices.Contains(p.Inputs, g.topic):
			return fmt.Errorf("an offset is given for %s, which --input leaves out", g.topic)
		}
		p.given[at] = g.offset
	}
	return nil
}

// chosen reports whether the target applies to an input.
func (p *planner) chosen(topic string) bool {
	if len(p.Inputs) > 0 {
		return slices.Contains(p.Inputs, topic)
	}
	return !p.To.absolute() || !p.internal(topic) && !p.fillsTables(topic)
}

// handsOverChosen reports whether a topic is the handover topic of an input to which the target applies.
func (p *planner) handsOverChosen(topic string) bool {
	return slices.ContainsFunc(p.naming.Generation.Handovers, func(input string) bool {
		return names.Plain(p.name, topic) == names.Handover(p.name, input) && (p.chosen(input) || p.DropState && p.fillsTables(input))
	})
}

// targetOf returns where a partition is to go, if anywhere. When state is dropped, each needs a place.
func (p *planner) targetOf(at fetch.Partition) (targetKind, bool) {
	_, given := p.given[at]
	switch {
	case p.DropState && p.fillsTables(at.Topic):
		return toStart, true
	case p.To.absolute() && p.handsOverChosen(at.Topic):
		return toEnd, true // What waits there is skipped, or handed over again.
	case given, p.chosen(at.Topic) && p.To.kind != toOffsets:
		return p.To.kind, true
	case p.DropState && len(p.Inputs) == 0 && p.To.absolute():
		return toEnd, true // What waits in the job's own topics came from input that is now skipped, or read again.
	}
	return toCommitted, p.DropState
}

func (p *planner) planInput(ctx context.Context, topic string) error {
	info, exists := p.topics[topic]
	switch {
	case !exists:
		p.note("Topic %s does not exist, and is left out.", topic)
		return nil
	case slices.ContainsFunc(p.Dropped, func(d Dropped) bool { return d.Topic == topic }):
		return nil
	case !p.DropState && p.readers[topic] == nil && p.vouched(topic):
		emptied := slices.ContainsFunc(p.stages, func(st *stage) bool { return len(st.inputs()) == 0 })
		if slices.Contains(p.Inputs, topic) || len(p.stages) == 0 || emptied {
			return p.stateLost(fmt.Errorf("no changelog accounts for the offsets of %s", topic))
		}
		p.note("No changelog accounts for the offsets of %s, which are left alone. If it was not retired, a changelog is lost, and only --drop-state helps.", topic)
		return nil
	}
	moves := make([]*Move, info.Partitions)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for index := range info.Partitions {
		group.Go(func() (err error) {
			moves[index], err = p.planMove(ctx, info.Partition(index))
			return err
		})
	}
	err := group.Wait()
	for _, m := range moves {
		if m != nil {
			p.Moves = append(p.Moves, *m)
		}
	}
	return err
}

// vouched reports whether a worker committed any of a topic's offsets.
func (s *survey) vouched(topic string) bool {
	for _, o := range s.offsets[topic] {
		if number, _ := changelog.ParseOffsetMetadata(o.Metadata); number > 0 {
			return true
		}
	}
	return false
}

// recorded returns a partition's entry in its task's last commit record, or nil.
func (s *stage) recorded(topic string, partition int32) *changelog.Input {
	if s == nil || int(partition) >= len(s.tasks) {
		return nil
	}
	inputs := s.tasks[partition].Last.Inputs
	if i := slices.IndexFunc(inputs, func(in changelog.Input) bool { return in.Topic == topic }); i >= 0 {
		return &inputs[i]
	}
	return nil
}

// planMove returns nil for a partition that the reset leaves alone.
func (p *planner) planMove(ctx context.Context, at fetch.Partition) (*Move, error) {
	kind, moves := p.targetOf(at)
	if !moves {
		return nil, nil
	}
	m := &Move{Topic: at.Topic, Partition: at.Index, From: Unknown, Group: Unknown}
	if o, committed := p.offsets.Lookup(at.Topic, at.Index); committed {
		m.From, m.Group = o.At, o.At
	}
	var epoch *int32
	if in := p.readers[at.Topic].recorded(at.Topic, at.Index); in != nil && in.TopicID == at.TopicID {
		m.From, m.rewinds, epoch = in.Offset, kind == toStart && in.Offset > 0 && !in.Rewound, in.LeaderEpoch
	} else if in != nil {
		m.From, m.Recreated = Unknown, true
	}
	log, err := p.spanOf(ctx, at)
	if err != nil {
		return nil, err
	}
	switch kind {
	case toStart:
		m.To = log.Start
	case toEnd:
		m.To, err = p.offsetAt(ctx, at, topics.StableEnd)
	case toTime:
		m.To, err = p.offsetAtTime(ctx, at)
	case toOffsets:
		if m.To = p.given[at]; m.To < log.Start || m.To > log.End {
			err = fmt.Errorf("offset %d is outside %s, which runs from %d to %d", m.To, at, log.Start, log.End)
		}
	case overGap:
		return p.passGap(ctx, m, at, epoch)
	case toCommitted:
		return p.stay(m, log)
	}
	return m, err
}

// passGap moves to the nearest offset that the job's place and the partition still have in common.
func (p *planner) passGap(ctx context.Context, m *Move, at fetch.Partition, epoch *int32) (*Move, error) {
	held, err := failure.RetryBriefly(ctx, patience, func() (fetch.Span, error) { return topics.Held(ctx, p.client, at, m.From, epoch) })
	m.To = min(max(m.From, held.Start), held.End)
	if err != nil || m.From == Unknown || m.To == m.From {
		return nil, err
	}
	return m, nil
}

// offsetAtTime returns the first offset at or after the target's time, or else the end.
func (p *planner) offsetAtTime(ctx context.Context, at fetch.Partition) (int64, error) {
	// The end is read first, so that a record that arrives in between is not skipped.
	end, err := p.offsetAt(ctx, at, topics.StableEnd)
	if err != nil {
		return 0, err
	}
	found, err := p.offsetAt(ctx, at, max(0, p.To.time.UnixMilli()))
	if found < 0 {
		found = end
	}
	return found, err
}

// fillsTables reports whether a lookup is filled from one of the user's topics. Its records are rows and not events:
// a table that begins anywhere but at the start is incomplete.
func (p *planner) fillsTables(topic string) bool {
	reader := p.readers[topic]
	if reader == nil || p.internal(topic) {
		return false
	}
	for partition, t := range reader.tasks {
		in := reader.recorded(topic, int32(partition))
		if in == nil {
			continue
		}
		// In the first release's record, a lookup's input shows only by keeping no event time.
		if len(in.Fills) > 0 || in.Fills == nil && len(in.Watermarks) == 0 && slices.Contains(slices.Collect(maps.Values(t.Last.Tables)), "lookup") {
			return true
		}
	}
	return false
}

// stay keeps a partition where the job's state has it.
func (p *planner) stay(m *Move, log fetch.Span) (*Move, error) {
	switch m.To = m.From; {
	case m.Recreated && !p.redrives(m.Topic):
		return nil, fmt.Errorf("topic %s was re-created, so the job has no place in it: first run `lockstep reset %s --input %[1]s --to start`", m.Topic, p.name)
	case m.From == Unknown && !p.DropState:
		return nil, nil
	case m.From == Unknown:
		m.To = log.Start
	}
	return m, nil
}
