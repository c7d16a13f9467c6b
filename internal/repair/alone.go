package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/txn"
)

// lookForWorkersEvery is the pause of [Job.AwaitStopped].
const lookForWorkersEvery = 200 * time.Millisecond

// AwaitStopped waits for the workers that were killed to drop out of the group, which takes their session timeout. It
// refuses those that outlast it, since they are alive. It calls onWait once if it has to wait.
func (j *Job) AwaitStopped(ctx context.Context, session time.Duration, onWait func()) error {
	const margin = 3 * time.Second
	deadline := time.Now().Add(session + margin)
	for first := true; ; first = false {
		err := j.refuseIfRunning(ctx)
		if !errors.Is(err, errRunning) || time.Now().After(deadline) {
			return err
		}
		if first {
			onWait()
		}
		if !loop.Sleep(ctx, lookForWorkersEvery) {
			return context.Cause(ctx)
		}
	}
}

// Alone is the only member of a job's group, at a time when no worker can commit.
type Alone struct {
	membership *membership
	producer   *txn.Producer
}

// Alone runs act as the only member of the job's group. Its context ends if another repair takes over.
func (j *Job) Alone(ctx context.Context, act func(context.Context, *Alone) error) error {
	return j.asOnlyMember(ctx, func(ctx context.Context, s *membership) error {
		// A worker that has lost its membership may still commit a transaction whose offsets were accepted before.
		if err := txn.FenceNonMembers(ctx, &txn.Group{Name: j.name, Client: j.client}, txn.Timeout); err != nil {
			return err
		}
		// A batch holds one commit record, which a worker has shown to fit.
		unlimited := func(string) int32 { return maxRecordBytes }
		producer, err := txn.Open(ctx, txn.Config{Group: j.name, Instance: resetInstance, Client: j.connect, MaxBatchBytes: unlimited})
		if err != nil {
			return err
		}
		defer producer.Close()
		return act(ctx, &Alone{s, producer})
	})
}

// ErrUndecided means that a transaction may or may not have committed.
var ErrUndecided = errors.New("it took effect wholly or not at all, so run the command again")

// Commit writes at least one record, and any offsets, in one transaction.
func (a *Alone) Commit(ctx context.Context, records []kgo.Record, offsets []txn.Offset) error {
	generation := func(_ context.Context, refusal error) (string, int32, error) {
		return a.membership.MemberID, a.membership.Generation, a.membership.lost(refusal)
	}
	switch outcome, err := a.producer.Commit(ctx, txn.Transaction{Records: records, Offsets: offsets, Generation: generation}); outcome {
	case txn.Committed:
		return nil
	case txn.Aborted:
		return fmt.Errorf("%w; nothing was changed", err)
	default:
		return fmt.Errorf("%w; %w", err, ErrUndecided)
	}
}

// Confirm returns nil if no other repair has taken over.
func (a *Alone) Confirm(ctx context.Context) error { return a.membership.confirm(ctx) }
