package task

import (
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// undoFailed undoes a failed call, and reports whether to dead-letter it. If not, a nil error means that it will be retried.
func (t *Task) undoFailed(ctx context.Context, cause error, place string) (setAside bool, err error) {
	t.call.undo()
	t.call.failSpan(cause)
	defer func() {
		if !setAside {
			t.call.endSpan(Undone)
		}
	}()
	switch verdict := failure.KindOf(cause); {
	case ctx.Err() != nil:
		return false, ctx.Err() // Being cancelled is neither success nor the record's fault.
	case verdict == failure.Retryable:
		if !t.Retrying() {
			t.retries = 0
		}
		t.retries++
		pause := calls.Pause(t.retries)
		t.now = t.env.Now()
		t.retryAt, t.retryCause = t.now.Add(pause), fmt.Errorf("%s: %w", place, cause)
		t.env.Logger.Warn("retrying", "error", t.retryCause, "in", pause)
		return false, nil
	case verdict == failure.Fatal:
		return false, fmt.Errorf("%s: %w", place, cause)
	case verdict == failure.BadRecord && !t.env.DeadLetters:
		return false, fmt.Errorf("%s: %w; mend the job, or run it with --on-error dlq to set the record aside", place, cause)
	}
	return true, nil
}

// neverSetAside stops the job over a failure that would be a dead letter. A view that skipped a change would be wrong
// from then on.
func neverSetAside(err error) error {
	if failure.KindOf(err) > failure.Rejected {
		return err
	}
	return failure.Refuse("%w; a view cannot skip a change, so mend the job, and it goes on from here", err)
}

// deadLetter adds a dead letter to the call. If the original is too large to keep, the letter only points to it.
func (t *Task) deadLetter(letter deadletter.Letter, r *Output, cause error) error {
	c := &t.call
	if letter.Topic == "" {
		letter.Partition = t.env.Partition
	}
	letter.Stage, letter.Error, letter.FailedAt = t.stage.Name, cause.Error(), t.env.Now().UTC()
	topic, err := t.env.Topic(c.ctx, names.DeadLetters(t.env.Job))
	if err != nil {
		return err
	}
	r.Headers, r.Timestamp, r.Partition = letter.Attach(r.Headers), Never, t.env.Partition%topic.Partitions.Load()
	err = c.out.add(topic, r)
	if err != nil {
		letter.Omitted, r.Value = true, nil
		r.Headers = letter.Attach(nil)
		err = c.out.add(topic, r)
	}
	if err != nil {
		r.Key = nil // It goes last, since letters are chosen by it.
		err = c.out.add(topic, r)
	}
	if err != nil {
		return fmt.Errorf("writing a dead letter: %w", err)
	}
	c.counts.Dead++
	return nil
}
