package commit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/txn"
)

// batch is what one pass of the committer took from the tasks.
type batch struct {
	parts   []part
	offsets []txn.Offset
	records int
	bytes   int // of finished work
	sealed  time.Time
}

// part is one task's share of a batch.
type part struct {
	task         *Task
	work         *task.Work // nil if it had none
	commitOffset int64      // of its commit record, once the broker has taken that
	atEnd, leave bool       // as of before the seal, so that nothing came after the work
}

func (p part) commits() bool { return p.work != nil && p.work.Number > 0 }

func (t *Task) lostIn(view *coordinator.View) bool {
	return view.Owned[t.owner.ID].Tenure != t.owner.Tenure
}

// seal takes every task's finished work. That of a task that was lost is dropped.
func (c *Committer) seal(e *Epoch, now time.Time) (b batch) {
	view, _ := c.config.Member.View()
	b.sealed = now
	for _, t := range e.snapshot() {
		p := part{task: t, atEnd: t.atEnd.Load(), leave: t.leaving.Load()}
		t.announced.Store(false)
		lost := t.lostIn(view)
		if lost {
			t.source.Halt() // Nothing may follow work that was dropped.
		}
		p.work = t.source.Seal(now, p.leave)
		if p.work != nil {
			b.bytes += p.work.Charged
			t.charged.Add(-int64(p.work.Charged))
		}
		if lost {
			p.work.DropSpans()
			p.work, p.atEnd = nil, false
		}
		if p.work != nil || p.leave || p.atEnd && !t.Done() {
			b.parts = append(b.parts, p)
		}
		if p.commits() {
			b.records += p.work.Len()
			// All of a task's inputs go in, moved or not: they are what the broker fences the transaction by.
			for _, in := range p.work.Inputs {
				b.offsets = append(b.offsets, txn.Offset{Topic: in.Topic, Partition: p.task.owner.ID.Partition, Offset: in.Offset, Metadata: p.work.Metadata})
			}
		}
	}
	e.makeRoom(b.bytes)
	return b
}

// stages lists those that have a commit in the batch.
func (b batch) stages() (stages []string) {
	for _, p := range b.parts {
		if stage := p.task.owner.ID.Stage; p.commits() && !slices.Contains(stages, stage) {
			stages = append(stages, stage)
		}
	}
	return stages
}

// works lists the work that is to be committed.
func (b batch) works() []*task.Work {
	works := make([]*task.Work, 0, len(b.parts))
	for _, p := range b.parts {
		if p.commits() {
			works = append(works, p.work)
		}
	}
	return works
}

func (c *Committer) commit(e *Epoch, b batch) error {
	began := time.Now()
	c.mayBeOpen = true
	c.holdup.begin(began)
	awaitCounts := c.config.StartCountCheck(e.ctx, b.stages())
	verify := func() error { return cmp.Or(awaitCounts(), c.verify(b)) }
	w := waves{batch: b, records: &c.records, most: waveRecords}
	outcome, err := c.producer.Commit(e.ctx, txn.Transaction{Offsets: b.offsets, Records: w.next(), More: w.next, Generation: c.generation(b), Verify: verify})
	took := time.Since(began)
	c.holdup.end(err)
	c.config.OnOutcome(outcome, took)
	task.EndSpans(task.TracedCommit{Began: began, Outcome: string(outcome), Err: err, Records: b.records}, b.works()...)
	if err != nil {
		c.config.Log.Warn("a commit did not succeed; taking the tasks over again", "outcome", outcome, "error", err)
		return err
	}
	c.mayBeOpen, c.failures, c.rejections = false, 0, 0
	c.pace.committed(b.bytes, took, c.holdup.throttle.left(), c.holdup.throttle.within(cautiousFor))
	e.setLimit(c.pace.limit)
	return nil
}

// generation implements [txn.Transaction.Generation]: a generation may be used only if every task in the batch was
// kept into it.
func (c *Committer) generation(b batch) func(context.Context, error) (string, int32, error) {
	tenures := map[coordinator.TaskID]coordinator.Tenure{}
	for _, p := range b.parts {
		if p.commits() {
			tenures[p.task.owner.ID] = p.task.owner.Tenure
		}
	}
	next := c.config.Member.Generation(tenures)
	return func(ctx context.Context, refusal error) (string, int32, error) {
		// A worker that has to stop does not wait for a round.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stopWatching := context.AfterFunc(c.config.StopCtx, cancel)
		defer stopWatching()
		return next(ctx, refusal)
	}
}

// verify runs when the records are in their topics, and before the transaction ends.
//
// It looks at ownership again, because deleting the group erases our pending offsets. A new owner that reads the
// changelog's end after our records waits for this transaction. If it read the end earlier, we have already lost the
// task, and this check aborts us.
//
// It also forbids a commit into a changelog that is shorter than the task knows it to be, and one whose place in the
// changelog the broker did not tell.
func (c *Committer) verify(b batch) error {
	view, _ := c.config.Member.View()
	for _, p := range b.parts {
		if !p.commits() {
			continue
		}
		owner := p.task.owner
		if p.task.lostIn(view) {
			return fmt.Errorf("task %s was lost before its work could commit", owner.ID)
		}
		if p.commitOffset < p.task.Position() {
			return fmt.Errorf("changelog %s[%d] took a record at offset %d, and had reached %d", owner.Changelog, owner.ID.Partition, p.commitOffset, p.task.Position())
		}
	}
	return nil
}

// conclude notes what a batch committed, and has its checkpoints saved.
func (c *Committer) conclude(e *Epoch, b batch) {
	for _, p := range b.parts {
		t := p.task
		if p.commits() {
			inputs := p.work.Inputs
			t.commitOffset, t.sealedAt = p.commitOffset, b.sealed
			t.position.Store(t.commitOffset + 1)
			t.committed.Store(&inputs)
			t.source.Committed(p.work)
			c.config.OnCommitted(t.owner.ID, p.work)
		}
		s := save{task: t, offset: t.commitOffset, caughtUp: t.sealedAt, retire: p.leave}
		if p.work != nil {
			s.checkpoint = p.work.Checkpoint
			p.work.Release()
		}
		if p.leave {
			e.remove(t)
		}
		if s.checkpoint != nil || s.retire {
			t.saveSlot <- struct{}{} // A disk that cannot keep up slows the commits, and so the tasks.
			c.saves <- s
		}
		if p.atEnd && !t.Done() {
			t.done.Store(true)
			c.config.OnChange()
		}
	}
}
