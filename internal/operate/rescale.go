package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/repair"
	"github.com/lockstep-streams/lockstep/internal/rescale"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Rescale moves the job's state to the partition counts that its inputs and its code ask for.
func (j *Job) Rescale(ctx context.Context) error {
	// Joining creates the group, so that waits until there is something to do.
	l, err := j.Find(ctx)
	if err != nil {
		return err
	}
	moves, err := anyCountChanges(l)
	if err != nil {
		return err
	}
	held, err := j.Repair.IsHeld(ctx)
	switch {
	case err != nil:
		return err
	case moves || held || len(l.Job.Generation.Obsolete) > 0:
		return j.Alone(ctx, j.rescaleAlone)
	}
	if err := j.awaitStopped(ctx); err != nil {
		return err
	}
	return j.say(nothingToRescale)
}

const nothingToRescale = "Each stage already has the partitions that it should: there is nothing to do."

func anyCountChanges(l *layout.Layout) (bool, error) {
	counts, err := rescale.Counts(l)
	return slices.ContainsFunc(l.Job.Plan.Stages, func(s *graph.Stage) bool {
		has := l.Topics[l.Job.Naming().Changelog(s.Name)].Partitions
		return has > 0 && (has < counts[s.Name] || has > counts[s.Name] && s.Pattern == nil)
	}), err
}

func (j *Job) rescaleAlone(ctx context.Context, alone *repair.Alone) error {
	l, err := j.Find(ctx)
	if err != nil {
		return err
	}
	s := &switcher{Job: j, alone: alone, layout: l, generation: l.Job.Generation}
	if moves, err := anyCountChanges(l); err != nil {
		return err
	} else if !moves {
		s.deleteObsolete(ctx)
		return j.say(nothingToRescale)
	}
	return j.inScratch(func(space *scratch.Space) error {
		j.Log.Info("reading the job's state")
		from, err := j.readStopped(ctx, l, space)
		if err != nil {
			return err
		}
		move, err := j.newMove(ctx, from, l, space)
		if err == nil {
			err = s.switchTo(ctx, move)
		}
		if err != nil {
			return err
		}
		return j.report(move, "The job is rescaled: start its workers.")
	})
}

func (j *Job) readStopped(ctx context.Context, l *layout.Layout, space *scratch.Space) (*cut.Cut, error) {
	r, err := j.newCutReader(ctx, l, space)
	if err != nil {
		return nil, err
	}
	if err := r.judge(ctx, func(f *changelog.Finding) bool { return f.Problem != changelog.CountChanged }); err != nil {
		return nil, err
	}
	high, err := r.ownEnds(ctx, topics.HighWatermark)
	if err != nil {
		return nil, err
	}
	return r.cut, r.catchUp(ctx, high)
}

func (j *Job) newMove(ctx context.Context, from *cut.Cut, l *layout.Layout, space *scratch.Space) (*rescale.Move, error) {
	return rescale.New(ctx, rescale.Config{From: from, Layout: l, Cluster: j, Space: space, Now: time.Now(), Parallel: parallel})
}

func (j *Job) inScratch(use func(*scratch.Space) error) error {
	space, err := j.Scratch()
	if err != nil {
		return err
	}
	return errors.Join(use(space), space.Close())
}

func (j *Job) report(move *rescale.Move, last string) error {
	lines := move.Summary()
	for _, warning := range move.Warnings {
		lines = append(lines, "Note: "+warning+".")
	}
	return j.say(append(lines, last)...)
}

func (j *Job) say(lines ...string) error {
	_, err := fmt.Fprintln(j.Out, strings.Join(lines, "\n"))
	return err
}
