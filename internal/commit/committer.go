package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// backlogDelay is how long work may pile up while all of it comes from tasks that are far behind anyway.
	// Larger commits write fewer changelog records.
	backlogDelay = 250 * time.Millisecond
	// checkEvery is how often tasks that commit nothing are asked for a checkpoint.
	checkEvery = time.Second
	// maxRejections is how many times in a row the brokers may refuse a record as invalid before the job stops.
	maxRejections = 3
)

// Producer is a [txn.Producer].
type Producer interface {
	Commit(context.Context, txn.Transaction) (txn.Outcome, error)
	Stale() bool
	Close()
}

// Member is a [coordinator.Member].
type Member interface {
	View() (*coordinator.View, <-chan struct{})
	Generation(map[coordinator.TaskID]coordinator.Tenure) func(ctx context.Context, refusal error) (string, int32, error)
}

// Config is what a [Committer] works with. Its functions must not block, except those that take a context.
type Config struct {
	Member Member
	// Open takes a new producer epoch, whose client has the hook. It fails only if it never can succeed.
	Open     func(context.Context, kgo.HookBrokerThrottle) (Producer, error)
	Beat     *Beat
	MaxBytes int // of finished work that awaits a commit

	// TopicsVersion changes when topics have grown.
	TopicsVersion func() uint64
	// StartCountCheck starts to check the partition counts under some stages. The error of wait forbids the commit.
	StartCountCheck func(ctx context.Context, stages []string) (wait func() error)

	// Stop stops the worker, and StopCtx ends when anything has done that.
	Stop    func(error)
	StopCtx context.Context

	OnChange    func() // an epoch has begun, or a task is done
	OnOutcome   func(outcome txn.Outcome, took time.Duration)
	OnCommitted func(coordinator.TaskID, *task.Work)
	OnFailure   func() // an epoch has ended, and another is to follow
	Log         *slog.Logger
	Trouble     *failure.Log
}

// Committer is the only owner of a worker's producer.
type Committer struct {
	config        Config
	current       atomic.Pointer[Epoch]
	producer      Producer
	topicsVersion uint64       // as of when the producer was opened
	records       []kgo.Record // reused by each wave
	saves         chan save

	pace   pace
	holdup holdup
	heldIn int32 // see [Committer.holdForSavepoint]

	failures   int // in a row
	rejections int
	mayBeOpen  bool
}

// New returns a Committer, which has no epoch until it runs.
func New(config Config) *Committer { return &Committer{config: config, pace: newPace(config.MaxBytes)} }

// Epoch returns the current epoch, or nil between two.
func (c *Committer) Epoch() *Epoch { return c.current.Load() }

// MayBeOpen reports, once Run has returned, whether the last transaction may still be open.
func (c *Committer) MayBeOpen() bool { return c.mayBeOpen }

// Run serves one epoch after another, until ctx ends or another epoch cannot help.
func (c *Committer) Run(ctx context.Context) error {
	for {
		if err := c.openProducer(ctx); err != nil {
			return err
		}
		e := newEpoch(ctx, c.pace.limit, &c.holdup)
		c.saves = make(chan save, 1024)
		var saver sync.WaitGroup
		saver.Go(c.saveAll)
		c.current.Store(e)
		c.config.OnChange()

		err := c.serve(e)

		c.current.Store(nil)
		e.cancel()
		c.producer.Close()
		close(c.saves)
		saver.Wait()
		close(e.dead)
		c.records = nil
		if err := c.noteFailure(err); err != nil || ctx.Err() != nil {
			return err
		}
		c.config.OnFailure()
		loop.Sleep(ctx, min(time.Duration(c.failures-1)*100*time.Millisecond, 2*time.Second))
	}
}

// openProducer takes a new epoch. It comes before any task fetches its offsets, since it decides the last transaction.
func (c *Committer) openProducer(ctx context.Context) error {
	c.topicsVersion = c.config.TopicsVersion()
	producer, err := c.config.Open(ctx, &c.holdup.throttle)
	if err == nil {
		c.producer, c.mayBeOpen = producer, false
	}
	return err
}

// renewProducer replaces the producer between two transactions. The tasks go on.
func (c *Committer) renewProducer(ctx context.Context) error {
	c.producer.Close()
	return c.openProducer(ctx)
}

// rejections are the brokers' answers to a transaction that breaks a limit.
var rejections = []error{
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize,
}

// noteFailure returns an error if taking the tasks over again cannot help.
func (c *Committer) noteFailure(err error) error {
	c.failures++
	c.pace.failed()
	if slices.ContainsFunc(rejections, func(rejection error) bool { return errors.Is(err, rejection) }) {
		c.rejections++
	}
	switch {
	case failure.IsFatal(err):
		return err
	case c.rejections >= maxRejections:
		return failure.Refuse("the brokers keep refusing a transaction, so check the topic's settings: %w", err)
	}
	return nil
}

// serve commits until a commit fails or the worker stops.
func (c *Committer) serve(e *Epoch) error {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-e.wake:
		case <-ticker.C:
		case <-e.ctx.Done():
			return e.ctx.Err()
		}
		c.awaitQuota(e.ctx)
		c.gather(e)
		c.holdForSavepoint(e.ctx)
		now := time.Now()
		b := c.seal(e, now)
		// A client fails a record for a partition that it has not heard of, so topics that grew need a new one.
		if c.topicsVersion != c.config.TopicsVersion() {
			if err := c.renewProducer(e.ctx); err != nil {
				for _, work := range b.works() {
					work.DropSpans()
				}
				return err
			}
		}
		if len(b.offsets) > 0 {
			c.config.Beat.begin(now)
			if err := c.commit(e, b); err != nil {
				return err
			}
			c.config.Beat.end(time.Now())
		}
		c.conclude(e, b)
		if c.producer.Stale() {
			if err := c.renewProducer(e.ctx); err != nil {
				return err
			}
		}
	}
}

// awaitQuota sits out the pause that a broker has asked for, so that no open transaction has to.
func (c *Committer) awaitQuota(ctx context.Context) {
	if pause := c.holdup.throttle.left(); pause > 0 {
		c.config.Trouble.Warn("writes are throttled by a quota of the brokers", "pause", pause.Round(time.Millisecond))
		loop.Sleep(ctx, pause)
	}
}

// gather lets work pile up until it is time to commit it.
func (c *Committer) gather(e *Epoch) {
	began := time.Now()
	for e.ctx.Err() == nil && !e.full() {
		tasks := e.snapshot()
		if slices.ContainsFunc(tasks, func(t *Task) bool { return t.leaving.Load() }) {
			return
		}
		due := c.config.Beat.due()
		if onlyBacklog(tasks) && began.Add(backlogDelay).After(due) {
			due = began.Add(backlogDelay)
		}
		wait := time.Until(due)
		if wait <= 0 {
			return
		}
		if wait <= 10*time.Millisecond {
			time.Sleep(wait) // Being woken by each task that finishes something would cost more than it could save.
			continue
		}
		select {
		case <-e.wake:
		case <-time.After(wait):
		case <-e.ctx.Done():
		}
	}
}

// onlyBacklog reports whether there is finished work, and all of it comes from tasks that are far behind.
func onlyBacklog(tasks []*Task) bool {
	some := false
	for _, t := range tasks {
		if !t.announced.Load() {
			continue
		}
		progress := t.source.Progress()
		if progress.HasWork && !progress.Behind {
			return false
		}
		some = some || progress.HasWork
	}
	return some
}
