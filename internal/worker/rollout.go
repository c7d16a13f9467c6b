package worker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/failure"
)

// remindEvery is how often a worker says that it is still waiting for a rollout to end.
const remindEvery = time.Minute

// rollout is a worker's wait for those of another outline to leave. The group gives it no task until then, so no
// takeover would show that this build is refused before the last worker that can run the job has gone. So it checks
// every task beforehand, and is not ready until it has.
type rollout struct {
	outline string
	// check is [preflight.Check].
	check   func(context.Context) (changesOutline bool, err error)
	log     *slog.Logger
	trouble *failure.Log

	checked atomic.Bool // during the present wait
	resumes atomic.Bool // the check found that the job's last commits are of this outline
}

// run fails if the worker has to wait and would then be refused.
func (r *rollout) run(ctx context.Context, member *coordinator.Member) error {
	for awaitView(ctx, member, func(v *coordinator.View) bool { return v.Waiting }) {
		waiting, endWait := context.WithCancel(ctx)
		verdict := make(chan error, 1)
		go func() {
			defer endWait()
			verdict <- r.wait(waiting, member)
		}()
		admitted := awaitView(waiting, member, func(v *coordinator.View) bool { return v.MemberID != "" && !v.Waiting })
		endWait()
		err := <-verdict
		if !admitted {
			return err
		}
		if r.checked.Swap(false) {
			r.log.Info("the rollout is over, and the job runs this build's outline", "outline", r.outline)
		}
		r.resumes.Store(false)
	}
	return nil
}

// wait checks the build, and then says now and then what it waits for, until ctx ends.
func (r *rollout) wait(ctx context.Context, member *coordinator.Member) error {
	changes, err := failure.RetryUntilFatal(ctx, r.trouble.Setbacks("cannot check this build against the job; retrying"), func() (bool, error) { return r.check(ctx) })
	if err != nil {
		return err
	}
	r.checked.Store(true)
	if !changes {
		r.resumes.Store(true)
		member.RequestRound(coordinator.CauseLayout)
	}
	for {
		r.log.Info("waiting until every worker has this build's inputs, tables and stages", "outline", r.outline)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(remindEvery):
		}
	}
}

// awaitView returns false if ctx ends before the member has a view that is wanted.
func awaitView(ctx context.Context, member *coordinator.Member, wanted func(*coordinator.View) bool) bool {
	for ctx.Err() == nil {
		view, changed := member.View()
		if wanted(view) {
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}
