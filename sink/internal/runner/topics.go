package runner

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// reviewEvery is how often a worker looks for new partitions, and for letters that were sent back.
const reviewEvery = 2 * time.Second

// knownTopics are those that the sink reads, as of the last look.
type knownTopics struct {
	input   topics.Info
	redrive topics.Info // zero until a letter has been sent back
}

func (w *sinkWorker) journalTopic() string { return names.Changelog(w.config.Job, stageName) }
func (w *sinkWorker) redriveTopic() string { return names.Redrive(w.config.Job, stageName) }
func (w *sinkWorker) letterTopic() string  { return names.DeadLetters(w.config.Job) }

// findTopics also reads their ends, under UntilEnd.
func (w *sinkWorker) findTopics(ctx context.Context) (err error) {
	var known knownTopics
	known.input, err = topics.Await(ctx, w.client, w.topic)
	if errors.Is(err, topics.ErrMissing) {
		return failure.Refuse("topic %s does not exist: create it, for example with `lockstep topics create %[1]s`", w.topic)
	} else if err != nil {
		return err
	}
	if known.redrive, err = w.lookUp(ctx, w.redriveTopic()); err != nil {
		return err
	}
	w.known.Store(&known)
	if w.config.UntilEnd {
		counts := map[string]int32{w.topic: known.input.Partitions}
		if known.redrive.Partitions > 0 {
			counts[known.redrive.Name] = known.redrive.Partitions
		}
		w.ends, err = topics.ConfirmedEnds(ctx, w.client, counts)
	}
	return err
}

// lookUp returns the zero Info for a topic of the sink's own that does not exist, or that its user may not see.
// A sink into a database can do without all of them.
func (w *sinkWorker) lookUp(ctx context.Context, name string) (topics.Info, error) {
	found, err := topics.List(ctx, w.client, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return topics.Info{}, nil
	}
	return found.Topics[name], err
}

// inputSettings returns the input with its settings, or without if the user may not read them.
func (w *sinkWorker) inputSettings(ctx context.Context) (topics.Info, error) {
	found, err := topics.Describe(ctx, w.client, w.topic)
	if errors.Is(err, kerr.TopicAuthorizationFailed) || err == nil && found.Topics[w.topic].Name == "" {
		return w.known.Load().input, nil
	}
	return found.Topics[w.topic], err
}

// ownTopics specifies those that the sink creates.
func (w *sinkWorker) ownTopics(input topics.Info) (journal, letters topics.Spec) {
	return topics.Changelog(w.journalTopic(), input.Partitions), topics.DeadLetters(w.letterTopic(), input.MaxBytes())
}

// provide creates a topic, or gives it the partitions that it lacks.
func (w *sinkWorker) provide(ctx context.Context, spec topics.Spec) (topics.Info, error) {
	return failure.RetryBriefly(ctx, topics.ArrivalPatience, func() (topics.Info, error) {
		found, err := topics.Describe(ctx, w.client, spec.Name)
		have := found.Topics[spec.Name]
		switch {
		case err != nil:
			return have, err
		case have.Name == "":
			_, err = spec.Create(ctx, w.client)
		case spec.Check(have) != nil:
			return have, Stop(spec.Check(have))
		case have.Partitions < spec.Partitions:
			err = spec.Grow(ctx, w.client)
		default:
			return have, nil
		}
		if err == nil {
			err = failure.Mark(failure.Retryable, errors.New("the brokers do not show topic "+spec.Name+" yet"))
		}
		return have, err
	})
}

// review takes up new partitions and a new redrive topic. A topic that is gone is found by those that read it.
func (w *sinkWorker) review(ctx context.Context, member *coordinator.Member) {
	for loop.Sleep(ctx, reviewEvery) {
		asking, cancel := context.WithTimeout(ctx, kafkaPatience)
		was := *w.known.Load()
		now := was
		if input, _ := w.lookUp(asking, w.topic); input.ID == was.input.ID && input.Partitions > was.input.Partitions {
			now.input = input
		}
		if redrive, _ := w.lookUp(asking, w.redriveTopic()); redrive.Name != "" && !w.config.UntilEnd {
			now.redrive = redrive
		}
		cancel()
		w.known.Store(&now)
		if now.input.Partitions != was.input.Partitions {
			member.RequestRound(coordinator.CauseLayout)
		}
		for _, t := range w.running() {
			loop.Signal(t.wake)
		}
	}
}
