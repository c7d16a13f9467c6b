package takeover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// Env is one task, and how to learn what Kafka holds for it.
type Env struct {
	Job       layout.Job
	Stage     *layout.Stage
	Partition int32

	StableOffsets func(ctx context.Context, inputs []topics.Info) (map[string]*changelog.GroupOffset, error)
	// Restore is told to confirm the changelog's end when a refusal rests on it.
	Restore    func(ctx context.Context, confirm bool) (*state.Copy, error)
	HeldCommit func() (uint64, error)
	// Held is [topics.Held] for a place in an input.
	Held func(ctx context.Context, input topics.Info, at changelog.Input) (fetch.Span, error)
	// ChosenStart returns where --start puts a new job in an input, or false if it has no say.
	ChosenStart func(ctx context.Context, input topics.Info) (offset int64, chosen bool, err error)
	// Exists reports whether a topic is still the one that a commit names.
	Exists func(ctx context.Context, topic changelog.Input) (bool, error)

	OnSetback func(error)
	Log       *slog.Logger
}

// Start is where a task begins.
type Start struct {
	Copy        *state.Copy
	Commit      changelog.Commit // the last, with the inputs that the task has now
	NeedsCommit bool             // Kafka does not hold exactly this
}

// Run tries until the task can start, or is refused. A refusal counts only if a second look finds the same: a worker
// that has lost the task without knowing sees its successor's commits land between its reads, and a deposed leader
// reports an end that is too low.
func Run(ctx context.Context, env Env) (Start, error) {
	var lastRefusal string
	return failure.RetryUntilFatal(ctx, env.OnSetback, func() (Start, error) {
		start, err := env.try(ctx, lastRefusal != "")
		if !failure.IsRefusal(err) || err.Error() == lastRefusal || isShortInput(err) {
			return start, err
		}
		lastRefusal = err.Error()
		loop.Sleep(ctx, layout.SecondLookAfter)
		return start, errors.New("a second look at this: " + lastRefusal)
	})
}

// isShortInput picks out the finding that gets no second look, by which time the input may have grown past the offset.
func isShortInput(err error) bool {
	finding, ok := errors.AsType[changelog.FindingError](err)
	return ok && finding.Problem == changelog.InputShort
}

func (e Env) try(ctx context.Context, secondLook bool) (Start, error) {
	inputs := e.Stage.InputsOf(e.Partition)
	offsets, err := e.StableOffsets(ctx, inputs)
	if err != nil {
		return Start{}, err
	}
	restored, err := e.Restore(ctx, secondLook)
	if err != nil {
		return Start{}, err
	}
	record, err := e.readCopy(restored)
	if err != nil {
		return Start{}, err
	}
	if err := e.awaitMatches(ctx, inputs, record.Last); err != nil {
		return Start{}, err
	}
	spec := e.Stage.SpecOf(e.Partition)
	for i, in := range inputs {
		source := changelog.Source{Topic: in, Redrive: e.Stage.IsRedrive(in), Group: offsets[in.Name]}
		if err := e.locate(ctx, record.Last, i, &source); err != nil {
			return Start{}, err
		}
		record.Sources = append(record.Sources, source)
	}

	verdict := changelog.Judge(record)
	if err := verdict.Err(); err != nil {
		return Start{}, err
	}
	if err := e.Job.Plan.CheckRelease(e.Job.Name, spec, record.Last); err != nil {
		return Start{}, failure.Refuse("%w", err)
	}
	for _, topic := range verdict.Behind {
		e.Log.Warn("the group's offset is behind the last commit, which is where the task goes on", "topic", topic, "offset", offsets[topic].Offset)
	}
	start := Start{Copy: restored, Commit: record.Last, NeedsCommit: verdict.NeedsCommit}
	start.Commit.Inputs = verdict.Inputs
	return start, nil
}

// awaitMatches fails for now if the task's last owner had found a topic for its pattern, or more partitions of one,
// that this worker is yet to find.
func (e Env) awaitMatches(ctx context.Context, inputs []topics.Info, last changelog.Commit) error {
	for _, was := range last.Inputs {
		known := slices.ContainsFunc(inputs, func(in topics.Info) bool { return in.Name == was.Topic })
		if known || !e.Job.Plan.Matches(e.Job.Name, e.Stage.Spec, was.Topic) {
			continue
		}
		if exists, err := e.Exists(ctx, was); err != nil || exists {
			return errors.Join(err, fmt.Errorf("this worker is yet to take up topic %s", was.Topic))
		}
	}
	return nil
}

func (e Env) readCopy(restored *state.Copy) (record changelog.TaskRecord, err error) {
	record = changelog.TaskRecord{Job: e.Job.Name, Stage: e.Stage.Spec.Name, Changelog: e.Stage.Changelog.Partition(e.Partition)}
	record.Last, err = changelog.LastCommit(restored)
	if err != nil {
		return record, fmt.Errorf("changelog %s: %w", record.Changelog, err)
	}
	record.Foreign = record.Last.Number == 0 && restored.Position().Last != nil
	record.HeldCommit, err = e.HeldCommit()
	return record, err
}

// locate fills in what an input holds, and where to begin in it if the task has never read it.
func (e Env) locate(ctx context.Context, last changelog.Commit, index int, source *changelog.Source) error {
	unread := last.PlaceIn(*source) == nil
	usersTopic := !source.Redrive && !names.IsHandover(e.Job.Name, source.Topic.Name) && !e.Stage.Spec.Inputs[index].Rekey
	chosen := false
	switch {
	case !unread:
	case usersTopic && len(e.Stage.Spec.Inputs[index].Fills) > 0:
		// Whatever the group's offset or --start say, a table that begins anywhere but at the start would be incomplete.
	case source.Group != nil:
		source.First, chosen = source.Group.Offset, true
	case usersTopic && last.Number == 0:
		// --start is for the user's topics as they were when the job began. All else is the job's own, or news.
		var err error
		source.First, chosen, err = e.ChosenStart(ctx, source.Topic)
		if err != nil {
			return err
		}
	}
	// This is read last, so that it cannot end before an offset that was chosen above.
	at := changelog.Input{Offset: source.First}
	if !unread {
		at = *last.PlaceIn(*source)
	}
	span, err := e.Held(ctx, source.Topic, at)
	source.Held = &span
	if unread && !chosen {
		source.First = span.Start
	}
	return err
}
