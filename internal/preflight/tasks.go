package preflight

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/txn"
)

// tasksAtOnce is how many tasks' records are read at once.
const tasksAtOnce = 16

// reader reads what Kafka holds for a job's tasks.
type reader struct {
	layout  *layout.Layout
	group   *txn.Group
	fetcher *fetch.Fetcher
}

// judgeTasks returns each task's last commit, by stage and partition, or why a takeover would be refused.
func judgeTasks(ctx context.Context, client *kgo.Client, l *layout.Layout) (map[string][]changelog.Commit, error) {
	r := reader{layout: l, group: &txn.Group{Name: l.Job.Name, Client: client}, fetcher: fetch.New(client, fetch.Options{})}
	defer r.fetcher.Close()
	commits := map[string][]changelog.Commit{}
	for _, spec := range l.Job.Plan.Stages {
		stage := l.Stages[spec.Name]
		last, err := r.judgeStage(ctx, stage, true)
		// Under a running job the reads are of different moments, and a commit may have been half visible.
		if failure.IsRefusal(err) && loop.Sleep(ctx, layout.SecondLookAfter) {
			last, err = r.judgeStage(ctx, stage, false)
		}
		if err != nil {
			return nil, err
		}
		commits[spec.Name] = last
	}
	return commits, nil
}

func (r reader) judgeStage(ctx context.Context, stage *layout.Stage, stopAtOpen bool) ([]changelog.Commit, error) {
	// The offsets are read first, so that no changelog can seem to be behind them.
	offsets := map[string]layout.Offsets{}
	for _, in := range stage.Inputs {
		if in.Partitions == 0 {
			continue // A re-key's topic that is yet to be created.
		}
		var err error
		offsets[in.Name], err = layout.CommittedOffsets(ctx, r.group, in)
		if err != nil {
			return nil, err
		}
	}
	scan := fetch.Scanner{Fetcher: r.fetcher, StopAtOpen: stopAtOpen}.Scan
	tasks := min(stage.Changelog.Partitions, stage.Partitions) // A pattern's widest topic may have been retired.
	commits := make([]changelog.Commit, tasks)
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(tasksAtOnce)
	for partition := range tasks {
		reading.Go(func() error {
			record, err := r.readTask(ctx, scan, stage, partition, offsets)
			if err != nil {
				return err
			}
			commits[partition] = record.Last
			if err := changelog.Judge(record).Err(); err != nil {
				return err
			}
			if err := r.layout.Job.Plan.CheckRelease(record.Job, stage.SpecOf(partition), record.Last); err != nil {
				return failure.Refuse("%w", err)
			}
			return nil
		})
	}
	return commits, reading.Wait()
}

func (r reader) readTask(ctx context.Context, scan changelog.Scan, stage *layout.Stage, partition int32, offsets map[string]layout.Offsets) (changelog.TaskRecord, error) {
	record := changelog.TaskRecord{Job: r.layout.Job.Name, Stage: stage.Spec.Name, Changelog: stage.Changelog.Partition(partition)}
	span, err := topics.SpanOf(ctx, r.group.Client, record.Changelog)
	if err != nil {
		return record, err
	}
	record.Head, record.Tail, err = changelog.ReadEnds(ctx, scan, record.Changelog, span)
	if err != nil {
		return record, err
	}
	for _, in := range stage.Inputs {
		if partition >= in.Partitions {
			continue
		}
		source := changelog.Source{Topic: in, Redrive: stage.IsRedrive(in), Group: offsets[in.Name][partition][in.Name]}
		// Where a task would begin in an input that it has never read is decided only when it starts.
		if at := record.Last.PlaceIn(source); at != nil {
			held, err := topics.Held(ctx, r.group.Client, in.Partition(partition), at.Offset, at.LeaderEpoch)
			if err != nil {
				return record, err
			}
			source.Held = &held
		}
		record.Sources = append(record.Sources, source)
	}
	return record, nil
}
