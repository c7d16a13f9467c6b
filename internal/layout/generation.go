package layout

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// ReadGeneration returns the generation that a job is in. It waits for a switch that is under way.
func ReadGeneration(ctx context.Context, client *kgo.Client, job string) (changelog.Generation, error) {
	name := names.Generations(job)
	found, err := topics.List(ctx, client, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		// A job that has never been rescaled needs no right to this topic. One that has is found out by its offsets.
		return changelog.Generation{}, nil
	}
	topic, exists := found.Topics[name]
	if err != nil || !exists {
		return changelog.Generation{}, err
	}
	span, err := topics.ConfirmedSpan(ctx, client, topic.Partition(0))
	if err != nil {
		return changelog.Generation{}, err
	}
	fetcher := fetch.New(client, fetch.Options{})
	defer fetcher.Close()
	return changelog.ReadGeneration(ctx, fetch.Scanner{Fetcher: fetcher}.Scan, topic.Partition(0), span)
}

// inThisGeneration returns the given topics without those of earlier generations, and refuses one of a later.
func (j Job) inThisGeneration(topics map[string]bool) (map[string]bool, error) {
	current := map[string]bool{}
	for topic := range topics {
		switch _, g := names.Split(j.Name, topic); {
		case g > j.Generation.Number:
			return nil, failure.Refuse("the job has offsets in %s, and topic %s does not say that it has moved there: allow the job to describe and read that topic or, if it was deleted, restore a savepoint",
				topic, names.Generations(j.Name))
		case g == j.Generation.Number, !names.IsInternal(j.Name, topic):
			current[topic] = true
		}
	}
	return current, nil
}

// errMoved stops a worker that was frozen, or cut off, for the whole of a rescale or a restore.
var errMoved = failure.Refuse("the job's state has been rescaled or restored since this worker started: start it again")
