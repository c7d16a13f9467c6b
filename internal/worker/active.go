package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/commit"
	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/status"
	"github.com/lockstep-streams/lockstep/internal/takeover"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/state"
)

const (
	// yieldEvery is after how many steps a busy task lets the committer and other tasks run.
	yieldEvery = 256
	// trimEvery is how often a quiet task that holds more than its share of the cache looks whether others need it.
	trimEvery = 500 * time.Millisecond
)

// active is a task that runs here.
type active struct {
	env      *roleEnv
	id       coordinator.TaskID
	stage    *graph.Stage
	activity *activity

	task    *task.Task
	commits *commit.Task
	copy    *state.Copy
	cursors []*fetch.Cursor
	wake    chan struct{}
	calls   sync.WaitGroup // the slow ones
}

// own takes the task over and runs it until the role ends. It calls markFlushed without waiting for a slow handler.
func (r *role) own(markFlushed func()) error {
	began := time.Now()
	r.activity.await("the global tables to load")
	select {
	case <-r.env.globals.Loaded():
	case <-r.ctx.Done():
		return nil
	}
	r.activity.await("")
	start, err := takeover.Run(r.ctx, r.env.takeovers.Env(r.duty.stage, r.target(), r.activity.setback))
	if err != nil {
		return err
	}
	replayed := r.activity.account(began).Restored
	a, err := r.activate(start)
	if err != nil {
		return err
	}
	r.log.Info("running", "commit", start.Commit.Number, "replayed", replayed, "took", time.Since(began).Round(time.Millisecond))
	loopErr, stopped := errors.New("a handler ended its goroutine"), make(chan struct{})
	go func() {
		defer close(stopped)
		defer a.closeCursors()
		defer a.task.CloseFeeds()
		loopErr = a.loop(r.ctx)
	}()
	select {
	case <-stopped:
		err = a.explain(loopErr)
	case <-r.ctx.Done():
	}
	a.commits.Retire()
	markFlushed()
	<-stopped
	a.calls.Wait()
	a.task.DropSpans()
	return err
}

func (r *role) activate(start takeover.Start) (*active, error) {
	stage, catalog := r.duty.stage, r.env.layouts.Catalog
	changelog, err := failure.RetryUntilFatal(r.ctx, r.activity.setback, func() (*task.Topic, error) { return catalog.Topic(r.ctx, stage.Changelog.Name) })
	if err != nil {
		return nil, err
	}
	spec := stage.SpecOf(r.id.Partition)
	a := &active{env: r.env, id: r.id, stage: spec, activity: &r.activity, copy: start.Copy, wake: make(chan struct{}, 1)}
	a.commits = r.duty.epoch.NewTask(commit.Owner{
		ID: r.id, Tenure: r.duty.tenure, Changelog: stage.Changelog.Name, Position: r.position(), Inputs: start.Commit.Inputs,
	})
	env := task.Env{
		Job: r.env.job.Name, Generation: r.env.layouts.Current().Job.Generation, Plan: r.env.job.Plan, Stage: spec, Partition: r.id.Partition,
		Copy: start.Copy, Start: start.Commit, NeedsCommit: start.NeedsCommit,
		Changelog: changelog, Topic: catalog.Topic, Lookup: r.env.globals.Lookup, Edition: r.env.globals.Edition,
		Upstream: r.env.upstream, Slow: a.slowEnv(),
		Now: time.Now, Moment: time.Now, Finished: a.commits.Finished, Logger: r.log,
		OlderWorkers: func() bool { return !r.env.allRead(deadletter.OriginFeature) },
		DeadLetters:  r.env.deadLetters, UntilEnd: r.env.untilEnd != nil, MaxCallBytes: r.env.maxCallBytes,
	}
	for _, in := range start.Commit.Inputs {
		cursor := r.env.inputs.Resume(fetch.Partition{Topic: in.Topic, TopicID: in.TopicID, Index: r.id.Partition}, in.Offset, in.LeaderEpoch, a.wake)
		a.cursors, env.Feeds = append(a.cursors, cursor), append(env.Feeds, cursor)
	}
	env.EpochBefore = func(input int, offset int64) *int32 { return a.cursors[input].EpochBefore(offset) }
	env.ReadAgain = func(input int, offset int64) (task.Feed, func()) {
		cursor := r.env.searches.Open(stage.Inputs[input].Partition(r.id.Partition), offset, a.wake)
		return cursor, cursor.Close
	}
	stage.Keys.Guard(r.ctx, &env)
	a.task, err = task.New(env)
	if err != nil {
		a.closeCursors()
		return nil, err
	}
	r.activity.enter(status.Running)
	r.running.Store(a)
	a.commits.Start(a.task)
	return a, nil
}

// holdup says what keeps the task from writing or reading, or is empty.
func (a *active) holdup() string {
	if reason := a.commits.Holdup(); reason != "" {
		return reason
	}
	for _, cursor := range a.cursors {
		if err := cursor.Holdup(); err != nil {
			return conn.Explain(err).Error()
		}
	}
	return ""
}

func (a *active) slowEnv() task.SlowEnv {
	return task.SlowEnv{
		Go:      func(_ string, call func()) { a.calls.Go(call) },
		Wake:    func() { loop.Signal(a.wake) },
		Observe: a.env.metrics.Call,
		Memory:  a.env.callMemory,
		Random:  rand.Reader,
	}
}

func (a *active) closeCursors() {
	for _, cursor := range a.cursors {
		cursor.Close()
	}
}

// loop steps the task until ctx ends, or the task has drained or failed.
func (a *active) loop(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		endsChanged, reported := a.env.untilEnd.limit(a), a.env.upstream.Changed(a.stage)
		if err := a.work(ctx, endsChanged); err != nil {
			return err
		}
		if a.task.Drained() {
			return nil
		}
		if a.env.untilEnd != nil && a.task.Done() {
			a.commits.ReachedEnd()
		}
		until, reason := a.task.Wait()
		trimAgain := a.task.Trim()
		if soon := time.Now().Add(trimEvery); trimAgain && (until.IsZero() || until.After(soon)) {
			until = soon
		}
		a.activity.await(reason)
		timer.Stop()
		if !until.IsZero() {
			timer.Reset(time.Until(until))
		}
		select {
		case <-a.wake:
		case <-timer.C:
		case <-endsChanged:
		case <-reported:
		case <-ctx.Done():
			return nil
		}
	}
}

// work steps the task for as long as it has something to do, pausing between calls while too much awaits a commit.
func (a *active) work(ctx context.Context, endsChanged <-chan struct{}) error {
	slice := timeSlice{cores: a.env.cores, sends: len(a.stage.Rekeys) > 0, looked: time.Now()}
	defer slice.end()
	meter := a.task.Meter()
	meter.Work()
	defer meter.Rest()
	waiting := true
	for steps := 1; ctx.Err() == nil; steps++ {
		if more, err := a.task.Step(ctx); !more || err != nil {
			return err
		}
		if waiting && !a.task.Retrying() {
			waiting = false
			a.activity.await("")
		}
		if a.commits.MustPause() {
			a.activity.await("its finished work to commit")
			meter.Rest()
			a.commits.AwaitRoom(ctx)
			meter.Work()
			a.activity.await("")
			slice.resetTimer()
		}
		if steps%yieldEvery == 0 {
			meter.Rest()
			slice.renew(ctx, a.task.Progress().Behind)
			runtime.Gosched()
			meter.Work()
			slice.resetTimer()
			if isClosed(endsChanged) {
				endsChanged = a.env.untilEnd.limit(a)
			}
		}
	}
	return ctx.Err()
}

// explain turns an input that cannot be read further into a refusal. For an offset that is out of range it returns
// nil, which leaves the verdict to the next takeover: a successor may have handled those records and purged them.
func (a *active) explain(err error) error {
	feed, ok := errors.AsType[*task.FeedError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, fetch.ErrTopicGone):
		return a.env.layouts.TopicReplaced(feed.Topic)
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, fetch.ErrTruncated):
		a.env.trouble.Warn("an input no longer holds a task's offset; taking the task over again", "task", a.id.String(), "error", err)
		return nil
	}
	return fmt.Errorf("task %s: %w", a.id, err)
}
