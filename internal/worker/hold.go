package worker

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/commit"
)

// joinPatience bounds the wait for the round in which the workers hear of a hold. It may have to sit out a dead one.
const joinPatience = 45 * time.Second

// HoldCommits has a job's workers pause their commits, by joining their group as a member that takes no task. The
// context that it returns ends when they go on anyway. Call release as soon as possible.
func HoldCommits(ctx context.Context, config Config, client []kgo.Opt) (held context.Context, release func(), err error) {
	report := coordinator.Report{
		Stages: []coordinator.Stage{{Name: commit.HoldStage, Partitions: 1}}, Done: []coordinator.TaskID{{Stage: commit.HoldStage}}, Draining: true,
	}
	member, err := coordinator.Join(context.WithoutCancel(ctx), coordinator.Config{
		Group: config.Job, Instance: commit.HoldStage + "-" + rand.Text(), Client: client, SessionTimeout: config.SessionTimeout,
		Features: featureNames(), Report: func(*coordinator.View) coordinator.Report { return report },
	})
	if err != nil {
		return nil, nil, err
	}
	leave := func() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), config.SessionTimeout)
		defer cancel()
		_ = member.Leave(leaving) // Otherwise its session runs out.
		member.Close()
	}
	if err := awaitHold(ctx, member); err != nil {
		leave()
		return nil, nil, fmt.Errorf("asking the workers of job %s to pause their commits: %w", config.Job, err)
	}
	held, cancel := context.WithTimeout(ctx, commit.MaxHold)
	return held, func() { cancel(); leave() }, nil
}

func awaitHold(ctx context.Context, member *coordinator.Member) error {
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- member.Wait() }()
	for {
		view, changed := member.View()
		if slices.Contains(view.Done, commit.HoldStage) {
			return nil
		}
		select {
		case <-changed:
		case err := <-stopped:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
