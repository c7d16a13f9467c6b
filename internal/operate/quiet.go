package operate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

var errNeverQuiet = errors.New("the job did not pause its commits: a worker may be dead or frozen, or of the first release, which has to be stopped for a savepoint")

// consistentEnds returns ends at which each transaction is in the cut wholly, or not at all.
func (r *cutReader) consistentEnds(ctx context.Context) (ends, error) {
	generation := r.cut.Naming.Generation
	rekeys := slices.ContainsFunc(r.layout.Job.Plan.Stages, func(s *graph.Stage) bool { return len(s.Rekeys) > 0 })
	if !rekeys && len(generation.Handovers) == 0 {
		return r.ownEnds(ctx, topics.StableEnd) // No task sends to another, so each may be at any of its commits.
	}
	if quiet, err := r.quietEnds(ctx); quiet != nil || err != nil {
		return quiet, err
	}
	r.job.Log.Info("asking the workers to pause their commits for a moment")
	held, release, err := worker.HoldCommits(ctx, r.job.config, r.job.Client.Opts())
	if err != nil {
		return nil, err
	}
	defer release()
	for {
		if quiet, err := r.quietEnds(ctx); quiet != nil || err != nil {
			return quiet, err
		}
		if !loop.Sleep(held, 10*time.Millisecond) {
			return nil, cmp.Or(ctx.Err(), errNeverQuiet)
		}
	}
}

// quietEnds returns the high watermarks if no transaction was under way, and otherwise nil. One that was would have
// held a stable end back, or else have written after the first look.
func (r *cutReader) quietEnds(ctx context.Context) (ends, error) {
	var first ends
	for _, at := range []int64{topics.HighWatermark, topics.StableEnd, topics.HighWatermark} {
		look, err := r.ownEnds(ctx, at)
		if err != nil || first != nil && !maps.EqualFunc(look, first, slices.Equal) {
			return nil, err
		}
		first = look
	}
	return first, nil
}
