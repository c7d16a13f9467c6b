package operate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// parallel is how many tasks are read or written at once: see [scratch.Space].
const parallel = 4

// cutReader follows the job's own topics into a cut.
type cutReader struct {
	job    *Job
	layout *layout.Layout
	cut    *cut.Cut
	// offsets are the group's, from before any changelog was read.
	offsets kadm.OffsetResponses
	starts  ends // where the log of each topic began at the last look
}

// ends are offsets by topic and partition.
type ends map[string][]int64

func (j *Job) newCutReader(ctx context.Context, l *layout.Layout, space *scratch.Space) (r *cutReader, err error) {
	r = &cutReader{job: j, layout: l, cut: &cut.Cut{Naming: l.Job.Naming(), Taken: time.Now()}}
	for _, spec := range l.Job.Plan.Stages {
		stage := &cut.Stage{Name: spec.Name}
		for range r.changelogOf(spec).Partitions {
			stage.Tasks = append(stage.Tasks, cut.NewTask(space))
		}
		if len(stage.Tasks) > 0 {
			r.cut.Stages = append(r.cut.Stages, stage)
		}
	}
	if r.offsets, err = j.groupOffsets(ctx); err != nil {
		return nil, err
	}
	return r, r.checkNoStageIsMissed()
}

func (r *cutReader) changelogOf(stage *graph.Stage) topics.Info {
	return r.layout.Topics[r.cut.Naming.Changelog(stage.Name)]
}

// inputsOf lists the topics that a stage reads. One that does not exist has only its name.
func (r *cutReader) inputsOf(stage *graph.Stage) (inputs []topics.Info) {
	for _, name := range r.cut.Naming.Read(stage) {
		topic := r.layout.Topics[name]
		topic.Name = name
		inputs = append(inputs, topic)
	}
	return inputs
}

// checkNoStageIsMissed refuses offsets for which the cut would have no state.
func (r *cutReader) checkNoStageIsMissed() error {
	plan := r.layout.Job.Plan
	for _, o := range r.offsets.Sorted() {
		if _, g := names.Split(r.job.Name, o.Topic); numberOf(o) == 0 || r.cut.IsOwn(o.Topic) && g != r.cut.Naming.Generation.Number {
			continue
		}
		reader := slices.IndexFunc(plan.Stages, func(s *graph.Stage) bool {
			return slices.ContainsFunc(r.inputsOf(s), func(in topics.Info) bool { return in.Name == o.Topic })
		})
		switch {
		case reader < 0 && !plan.Retires(r.job.Name, o.Topic):
			return failure.Refuse("%w", graph.DroppedInput(r.job.Name, o.Topic))
		case reader >= 0 && r.changelogOf(plan.Stages[reader]).Name == "":
			return changelog.Lost(r.job.Name, r.cut.Naming.Changelog(plan.Stages[reader].Name), "is missing").Refusal()
		}
	}
	return nil
}

// eachTask calls f for every task of the cut, so many at once.
func (r *cutReader) eachTask(ctx context.Context, atOnce int, f func(context.Context, *graph.Stage, int32, *cut.Task) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, stage := range r.layout.Job.Plan.Stages {
		for p, t := range r.cut.Tasks(stage.Name) {
			group.Go(func() error { return f(ctx, stage, int32(p), t) })
		}
	}
	return group.Wait()
}

// counts has the partition counts of the topics that the cut reads, or else of those that it points into.
func (r *cutReader) counts(own bool) map[string]int32 {
	counts := map[string]int32{}
	for _, stage := range r.layout.Job.Plan.Stages {
		for _, topic := range append(r.inputsOf(stage), r.changelogOf(stage)) {
			if topic.Partitions > 0 && r.cut.IsOwn(topic.Name) == own {
				counts[topic.Name] = topic.Partitions
			}
		}
	}
	return counts
}

// ownEnds returns one of the ends of all that the cut reads.
func (r *cutReader) ownEnds(ctx context.Context, at int64) (ends, error) {
	return r.job.offsets(ctx, r.counts(true), at)
}

// catchUp reads on to the given ends.
func (r *cutReader) catchUp(ctx context.Context, to ends) (err error) {
	counts := r.counts(true)
	maps.Copy(counts, r.counts(false))
	if r.starts, err = r.job.offsets(ctx, counts, topics.LogStart); err != nil {
		return err
	}
	return r.eachTask(ctx, parallel, func(ctx context.Context, stage *graph.Stage, p int32, t *cut.Task) error {
		log := r.changelogOf(stage)
		if t.Logged == 0 {
			t.Logged = r.starts[log.Name][p] // The judge has seen that no commit was before it.
		}
		if err := t.ReadChangelog(ctx, r.job.Scan, log.Partition(p), to[log.Name][p]); err != nil {
			return err
		}
		for _, in := range r.inputsOf(stage) {
			if p >= in.Partitions {
				continue
			}
			r.place(stage, in, p, t)
			if r.cut.IsOwn(in.Name) {
				if err := t.ReadWaiting(ctx, r.job.Scan, in.Partition(p), to[in.Name][p]); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// place puts a task that has never read an input where a takeover would.
func (r *cutReader) place(stage *graph.Stage, in topics.Info, p int32, t *cut.Task) {
	at := changelog.Input{Topic: in.Name, TopicID: in.ID, Partitions: in.Partitions, Offset: r.starts[in.Name][p]}
	fillsTable := slices.ContainsFunc(stage.Inputs, func(s *graph.Input) bool { return s.Name == in.Name && len(s.Fills) > 0 })
	if o, committed := r.offsets.Lookup(in.Name, p); committed && numberOf(o) == 0 && !fillsTable {
		at.Offset = o.At
	}
	// A redrive topic that was created again is simply a new one.
	if was := t.Commit.Place(in.Name); was != nil && was.TopicID != in.ID && in.Name == r.cut.Naming.Redrive(stage.Name) {
		*was = at
	}
	t.BeginAt(stage, at)
}

// judge refuses what a takeover would find, as far as it matters.
func (r *cutReader) judge(ctx context.Context, matters func(*changelog.Finding) bool) error {
	const atOnce = 32
	return r.eachTask(ctx, atOnce, func(ctx context.Context, stage *graph.Stage, p int32, _ *cut.Task) error {
		record := changelog.TaskRecord{Job: r.job.Name, Stage: stage.Name, Changelog: r.changelogOf(stage).Partition(p)}
		whole, err := r.job.Span(ctx, record.Changelog)
		if err == nil {
			record.Head, record.Tail, err = changelog.ReadEnds(ctx, r.job.Scan, record.Changelog, whole)
		}
		for _, in := range r.inputsOf(stage) {
			source := changelog.Source{Topic: in, Redrive: in.Name == r.cut.Naming.Redrive(stage.Name)}
			if o, committed := r.offsets.Lookup(in.Name, p); committed {
				source.Group = &changelog.GroupOffset{Offset: o.At, Number: numberOf(o)}
			}
			if at := record.Last.PlaceIn(source); err == nil && at != nil && at.TopicID == in.ID {
				source.Held = new(fetch.Span)
				*source.Held, err = r.job.held(ctx, *at, p)
			}
			if !source.Redrive || in.Partitions > 0 {
				record.Sources = append(record.Sources, source)
			}
		}
		if err != nil {
			return err
		}
		findings := changelog.Judge(record).Findings
		if i := slices.IndexFunc(findings, matters); i >= 0 {
			return findings[i].Refusal()
		}
		return nil
	})
}
