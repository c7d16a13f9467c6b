package task

import (
	"context"
	"log/slog"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/placement"
)

// KeyCheck stops the tasks of one stage before they read a record whose key is in the wrong partition.
type KeyCheck struct {
	checker *placement.Checker // nil if the stage does not depend on where its keys are
}

// NewKeyCheck prepares the check that a worker's tasks of one stage share.
func NewKeyCheck(p *graph.Plan, naming graph.Naming, stage *graph.Stage, partitions int32, sample placement.Sampler, log *slog.Logger) KeyCheck {
	if !stage.Stateful() || partitions < 2 {
		return KeyCheck{}
	}
	checked := placement.Stage{Name: stage.Name, Partitions: partitions, Sample: sample, Logger: log}
	for _, in := range stage.Inputs {
		input := placement.Input{Name: in.Name, Rekey: in.Rekey, Rule: in.Rule(), Keys: in.Keys.Speller, Codec: in.Keys.Codec, Joins: p.JoinedWith(in)}
		if naming.Handover(in) != "" {
			input.Rekey, input.Rule = true, naming.Generation.Rules[stage.Name] // Its records are sent to where they belong.
		}
		checked.Inputs = append(checked.Inputs, input)
	}
	return KeyCheck{placement.NewChecker(checked)}
}

// Survey is [placement.Checker.Survey]. It is empty for a stage that is not checked.
func (k KeyCheck) Survey(ctx context.Context) (placement.Survey, error) {
	if k.checker == nil {
		return placement.Survey{}, nil
	}
	return k.checker.Survey(ctx)
}

// Guard puts the check in front of a task's feeds. That of the redrive topic is left as it is, since a redriven
// record goes back to the task that had it.
func (k KeyCheck) Guard(ctx context.Context, env *Env) {
	if k.checker == nil {
		return
	}
	for i := range env.Stage.Inputs {
		env.Feeds[i] = &guardedFeed{Feed: env.Feeds[i], ctx: ctx, checker: k.checker, watch: k.checker.Watch(i), partition: env.Partition}
	}
}

type guardedFeed struct {
	Feed
	ctx       context.Context
	checker   *placement.Checker
	watch     *placement.Watch
	partition int32
	started   bool
	withheld  *fetch.Record // the record that failed the check
	err       error
}

func (f *guardedFeed) Next() (*fetch.Record, error) {
	if !f.started {
		f.started, f.err = true, f.checker.Start(f.ctx)
	}
	if f.err != nil {
		return nil, f.failure()
	}
	r, err := f.Feed.Next()
	if r == nil {
		return nil, err
	}
	f.err = f.watch.Check(f.ctx, placement.Key{Bytes: r.Key, RawHeaders: r.RawHeaders, Partition: f.partition, Offset: r.Offset})
	if f.err != nil {
		f.withheld = r
		return nil, f.failure()
	}
	return r, err
}

func (f *guardedFeed) failure() error {
	if f.ctx.Err() != nil {
		return f.ctx.Err()
	}
	return failure.Mark(failure.Fatal, f.err)
}

func (f *guardedFeed) Position() int64 {
	if f.withheld != nil {
		return f.withheld.Offset
	}
	return f.Feed.Position()
}
