package operate

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/rescale"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Restore takes the job to a savepoint, which it reads from a file or, for "-", from standard input. Unless told to
// execute, it only checks that and says what would happen.
func (j *Job) Restore(ctx context.Context, file string, execute bool) error {
	return j.inScratch(func(space *scratch.Space) error {
		from, err := loadSavepoint(file, space)
		if err != nil {
			return err
		}
		// This is also the check before joining, which creates the group.
		l, move, err := j.planRestore(ctx, from, space)
		if err != nil {
			return err
		}
		if !execute {
			to := graph.Naming{Job: j.Name, Generation: move.Generation()}
			if err := move.Write(ctx, to, func(*kgo.Record) error { return nil }); err != nil {
				return err
			}
			return j.reportRestore(from, l, move, "Nothing was changed. To do this, stop the job's workers and add --execute.")
		}
		return j.Alone(ctx, func(ctx context.Context, alone *repair.Alone) error {
			l, move, err := j.planRestore(ctx, from, space)
			if err != nil {
				return err
			}
			s := &switcher{Job: j, alone: alone, layout: l, generation: l.Job.Generation}
			if err := s.switchTo(ctx, move); err != nil {
				return err
			}
			return j.reportRestore(from, l, move, "The job is restored: start its workers.")
		})
	})
}

func loadSavepoint(file string, space *scratch.Space) (*cut.Cut, error) {
	in, name := os.Stdin, "standard input"
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		in, name = opened, file
	}
	loaded, _, err := cut.Load(in, space)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was changed", name, err)
	}
	return loaded, nil
}

func (j *Job) planRestore(ctx context.Context, from *cut.Cut, space *scratch.Space) (*layout.Layout, *rescale.Move, error) {
	l, err := j.Find(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := j.checkInputsHold(ctx, from, l); err != nil {
		return nil, nil, err
	}
	move, err := j.newMove(ctx, from, l, space)
	return l, move, err
}

// checkInputsHold refuses a savepoint whose places in the user's topics are gone.
func (j *Job) checkInputsHold(ctx context.Context, from *cut.Cut, l *layout.Layout) error {
	const atOnce = 32
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, stage := range from.Stages {
		for p, t := range stage.Tasks {
			for _, at := range t.Commit.Inputs {
				// One that this build does not read is refused later, unless it is retired.
				if topic, read := l.Topics[at.Topic]; read && !from.IsOwn(at.Topic) {
					group.Go(func() error { return j.checkHolds(ctx, topic, int32(p), at) })
				}
			}
		}
	}
	return group.Wait()
}

func (j *Job) checkHolds(ctx context.Context, topic topics.Info, partition int32, at changelog.Input) error {
	if topic.ID != at.TopicID || partition >= topic.Partitions {
		return failure.Refuse("topic %s is not the one that the savepoint has read, so its offsets mean nothing there: it was created again, or this is another cluster", topic.Name)
	}
	switch held, err := j.held(ctx, at, partition); {
	case err != nil:
		return err
	case at.Offset < held.Start:
		return failure.Refuse("the savepoint goes on at offset %d of %s, which now starts at %d: use a later savepoint", at.Offset, topic.Partition(partition), held.Start)
	case at.Offset > held.End:
		return failure.Refuse("the savepoint has read %s up to offset %d, which has lost its records from %d on: use an earlier savepoint", topic.Partition(partition), at.Offset, held.End)
	}
	return nil
}

// reportRestore says what a savepoint cannot take back.
func (j *Job) reportRestore(from *cut.Cut, l *layout.Layout, move *rescale.Move, last string) error {
	notes := []string{fmt.Sprintf("what job %s has written since then stays, and the same input is handled and written again", from.Naming.Job)}
	for _, stage := range l.Job.Plan.Stages {
		for _, slow := range stage.Slow {
			if slow.Outbox != nil {
				notes = append(notes, fmt.Sprintf("the effect %q is requested again for that input, under new ids", slow.Name))
			}
		}
		for _, in := range stage.Inputs {
			if !in.Rekey && len(in.Writers) > 0 {
				notes = append(notes, fmt.Sprintf("the job both writes and reads topic %s, so stage %s reads twice what was written there since then", in.Name, stage.Name))
			}
		}
		if _, redriven := l.Topics[l.Job.Naming().Redrive(stage.Name)]; redriven {
			notes = append(notes, fmt.Sprintf("older dead letters that were sent back to stage %s since then are undone, and are not sent again", stage.Name))
		}
	}
	move.Warnings = append(notes, move.Warnings...)
	if err := j.say(fmt.Sprintf("The savepoint is of job %s at %s.", from.Naming.Job, from.Taken.UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	return j.report(move, last)
}
