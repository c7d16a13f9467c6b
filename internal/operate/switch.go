package operate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/rescale"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
	"github.com/lockstep-streams/lockstep/txn"
)

// switcher takes a job to a new generation of its topics. It may be killed at any point:
//
//  1. It takes a number, and notes the new topics as obsolete. So a later attempt deletes them, and uses none.
//  2. It creates and fills them. Nothing reads them yet.
//  3. One transaction writes the commit records, the offsets and the generation, whose obsolete topics are now the old ones.
//  4. It deletes those.
type switcher struct {
	*Job
	alone      *repair.Alone
	layout     *layout.Layout
	generation changelog.Generation // as last recorded
}

func (s *switcher) switchTo(ctx context.Context, move *rescale.Move) error {
	number, err := s.freeNumber(ctx)
	if err != nil {
		return err
	}
	to := graph.Naming{Job: s.Name, Generation: move.Generation()}
	to.Generation.Number, to.Generation.Highest = number, number
	drafts := move.Topics(to)
	if err := s.reserve(ctx, number, drafts); err != nil {
		return err
	}
	err = s.draftAndSwitch(ctx, move, to, drafts)
	if !errors.Is(err, repair.ErrUndecided) {
		s.deleteObsolete(ctx)
	}
	return err
}

// freeNumber also goes by the names of the topics that exist, in case the record of the generations was deleted.
func (s *switcher) freeNumber(ctx context.Context) (names.Generation, error) {
	all, err := failure.RetryBriefly(ctx, Patience, func() (map[string]int32, error) { return topics.Counts(ctx, s.Client) })
	highest := s.generation.Highest
	for topic := range all {
		_, g := names.Split(s.Name, topic)
		highest = max(highest, g)
	}
	return highest + 1, err
}

func (s *switcher) reserve(ctx context.Context, number names.Generation, drafts []rescale.Topic) error {
	if _, err := s.create(ctx, topics.Generations(names.Generations(s.Name))); err != nil {
		return err
	}
	reserved := s.generation
	reserved.Highest, reserved.Obsolete = number, slices.Clone(reserved.Obsolete)
	for _, draft := range drafts {
		reserved.Obsolete = append(reserved.Obsolete, draft.Name)
	}
	return s.record(ctx, reserved, nil, nil)
}

// record commits a generation, together with any records and offsets.
func (s *switcher) record(ctx context.Context, g changelog.Generation, records []kgo.Record, offsets []txn.Offset) error {
	records = append(records, kgo.Record{Topic: names.Generations(s.Name), Key: []byte(changelog.GenerationKey), Value: g.Encode()})
	err := s.alone.Commit(ctx, records, offsets)
	if err == nil {
		s.generation = g
	}
	return err
}

func (s *switcher) draftAndSwitch(ctx context.Context, move *rescale.Move, to graph.Naming, drafts []rescale.Topic) error {
	s.Log.Info("creating the new topics", "generation", to.Generation.Number)
	made, err := s.createDrafts(ctx, drafts)
	if err != nil {
		return err
	}
	s.Log.Info("writing the new topics")
	if err := s.fill(ctx, made, func(write rescale.Writer) error { return move.Write(ctx, to, write) }); err != nil {
		return fmt.Errorf("%w; the job is as it was", err)
	}
	s.Log.Info("switching to the new topics")
	old, err := s.groupOffsets(ctx)
	if err != nil {
		return err
	}
	number := max(highestNumber(old), move.HighestNumber()) + 1
	var records []kgo.Record
	var offsets []txn.Offset
	for _, c := range move.Commits(number, made) {
		records = append(records, kgo.Record{Topic: c.Changelog, Partition: c.Partition, Key: []byte(state.CommitKey), Value: c.Encode()})
		for _, in := range c.Inputs {
			offsets = append(offsets, txn.Offset{Topic: in.Topic, Partition: c.Partition, Offset: in.Offset, Metadata: c.OffsetMetadata()})
			delete(old[in.Topic], c.Partition)
		}
	}
	to.Generation.Obsolete = slices.DeleteFunc(slices.Concat(s.generation.Obsolete, s.present()), func(name string) bool { return made[name].Name != "" })
	slices.SortFunc(offsets, func(a, b txn.Offset) int { return strings.Compare(a.Topic, b.Topic) })
	return s.record(ctx, to.Generation, records, append(offsets, s.voided(old, number)...))
}

// present lists the topics of the generation that the job is in.
func (s *switcher) present() (present []string) {
	for name := range s.layout.Topics {
		if names.IsInternal(s.Name, name) && name != names.DeadLetters(s.Name) && !s.isUsers(name) {
			present = append(present, name)
		}
	}
	slices.Sort(present)
	return present
}

// isUsers reports whether the job's code names a topic, whatever that is called.
func (s *switcher) isUsers(topic string) bool {
	plan := s.layout.Job.Plan
	reads := func(stage *graph.Stage) bool {
		return slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return !in.Rekey && in.Name == topic })
	}
	isGlobal := func(g *graph.Global) bool { return g.Topic == topic }
	return slices.Contains(plan.Outputs, topic) || slices.ContainsFunc(plan.Stages, reads) || slices.ContainsFunc(plan.Globals, isGlobal)
}

func highestNumber(offsets kadm.OffsetResponses) (highest uint64) {
	for _, o := range offsets.Sorted() {
		if number := numberOf(o); number < math.MaxInt64 { // That one marks a reset that was interrupted.
			highest = max(highest, number)
		}
	}
	return highest
}

// voided replaces the job's offsets that the new generation does not use. Those in its old topics name a commit
// which their changelog lacks, so that a worker which has slept through the switch cannot go on there.
func (s *switcher) voided(old kadm.OffsetResponses, number uint64) (offsets []txn.Offset) {
	for _, o := range old.Sorted() {
		void := txn.Offset{Topic: o.Topic, Partition: o.Partition, Offset: -1}
		if names.IsInternal(s.Name, o.Topic) && !s.isUsers(o.Topic) {
			void.Offset, void.Metadata = o.At, changelog.Commit{Number: number}.OffsetMetadata()
		}
		if numberOf(o) > 0 {
			offsets = append(offsets, void)
		}
	}
	return offsets
}

// deleteObsolete may fail, since the job uses none of those topics. The next rescale tries again.
func (s *switcher) deleteObsolete(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Patience)
	defer cancel()
	s.Log.Info("deleting the topics that the job does not use", "topics", s.generation.Obsolete)
	found, err := failure.RetryBriefly(ctx, Patience, func() (topics.Listing, error) { return topics.List(ctx, s.Client, s.generation.Obsolete...) })
	for _, topic := range found.Topics {
		err = errors.Join(err, topics.Delete(ctx, s.Client, topic))
	}
	if err == nil {
		tidy := s.generation
		tidy.Obsolete = nil
		err = s.record(ctx, tidy, nil, nil)
	}
	if err != nil {
		s.Log.Warn("some topics that the job does not use may be left: run --rescale to delete them", "error", err)
	}
}
