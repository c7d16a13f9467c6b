package repair

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

// startMetadata marks an offset that no commit record vouches for. A task that has never read the partition starts there.
const startMetadata = "set by lockstep reset"

// PlanReset says what [Job.Reset] would do now. It changes nothing.
func (j *Job) PlanReset(ctx context.Context, request Request) (Plan, error) {
	if err := j.refuseIfRunning(ctx); err != nil {
		return Plan{}, err
	}
	p, err := j.plan(ctx, request, stopAtOpen)
	if err != nil {
		return Plan{}, err
	}
	return p.Plan, nil
}

// Reset moves the job's inputs. It shows the plan before it acts. After an error it can be run again.
func (j *Job) Reset(ctx context.Context, request Request, show func(Plan)) error {
	// Joining creates the group, so a mistaken request is refused first.
	if _, err := j.PlanReset(ctx, request); err != nil {
		return err
	}
	return j.Alone(ctx, func(ctx context.Context, alone *Alone) error {
		p, err := j.plan(ctx, request, awaitOpen)
		if err != nil {
			return err
		}
		switch show(p.Plan); {
		case p.DropState:
			return p.drop(ctx, alone.membership)
		case p.Changes:
			return p.commit(ctx, alone)
		}
		return nil
	})
}

// commit writes the moves as a worker would: commit records and offsets together.
func (p *planner) commit(ctx context.Context, alone *Alone) error {
	var t txn.Transaction
	type taskID struct {
		*stage
		partition int32
	}
	moved := map[taskID][]Move{}
	for _, m := range p.Moves {
		switch id := (taskID{p.readers[m.Topic], m.Partition}); {
		case !m.changes():
		case id.recorded(m.Topic, m.Partition) == nil:
			t.Offsets = append(t.Offsets, txn.Offset{Topic: m.Topic, Partition: m.Partition, Offset: m.To, Metadata: startMetadata})
		default:
			moved[id] = append(moved[id], m)
		}
	}
	for id, moves := range moved {
		next, offsets := p.nextCommit(id.tasks[id.partition].Last, id.partition, moves)
		t.Offsets = append(t.Offsets, offsets...)
		t.Records = append(t.Records, kgo.Record{Topic: id.changelog.Name, Partition: id.partition, Key: []byte(state.CommitKey), Value: next.Encode()})
	}
	if len(t.Records) == 0 {
		return alone.membership.commit(ctx, p.survey, t.Offsets)
	}
	return alone.Commit(ctx, t.Records, t.Offsets)
}

// nextCommit applies a task's moves. Its tables and its event time stay: windows that have closed must not open again.
func (p *planner) nextCommit(last changelog.Commit, partition int32, moves []Move) (next changelog.Commit, offsets []txn.Offset) {
	next = last
	next.Number, next.Inputs = last.Number+1, slices.Clone(last.Inputs)
	for i := range next.Inputs {
		in := &next.Inputs[i]
		now := p.topics[in.Topic]
		o, committed := p.offsets.Lookup(in.Topic, partition)
		if m := slices.IndexFunc(moves, func(m Move) bool { return m.Topic == in.Topic }); m >= 0 {
			if in.TopicID != now.ID || len(last.Tables) == 0 {
				in.Partitions = now.Partitions // Otherwise state is still laid out for the old count.
			}
			in.Offset, in.TopicID = moves[m].To, now.ID
			in.LeaderEpoch, in.Rewound = nil, p.To.kind == toStart
			if in.Search != nil && (p.To.absolute() || moves[m].To < moves[m].From) {
				// What is read again may have been written under the old partition count.
				in.Search = &changelog.Search{Offset: in.Offset, Mark: in.Search.Mark, Until: time.Now().Add(task.SearchFor).UnixMilli()}
			}
		} else if now.ID != in.TopicID || committed && o.At != in.Offset {
			continue // What is wrong with this input was not asked about, and the workers must still find it.
		}
		offsets = append(offsets, txn.Offset{Topic: in.Topic, Partition: partition, Offset: in.Offset})
	}
	for i := range offsets {
		offsets[i].Metadata = next.OffsetMetadata()
	}
	return next, offsets
}
