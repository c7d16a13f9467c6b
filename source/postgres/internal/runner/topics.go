package runner

import (
	"context"
	"fmt"
	"math"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
)

const (
	// rowBytes is the largest batch that a new topic takes, if the cluster allows, and else kafkaBytes.
	rowBytes, kafkaBytes = 8 << 20, 1 << 20
	// maxBatchBytes keeps a batch within what one request may hold, whatever its topic would take.
	maxBatchBytes = 64 << 20
)

// specs lists the position's topic, and then those of the tables.
func (s Source) specs() []topics.Spec {
	own := topics.Changelog(s.positionTopic(), 1)
	own.Advised["segment.bytes"] = "4194304" // A takeover reads all that has not been compacted.
	specs := []topics.Spec{own}
	for _, r := range s.Routes {
		// Compaction would drop the long values that later updates leave out, and refuses a truncate, which has no key.
		// A new view needs every row, however old.
		spec := topics.Spec{
			Name: r.Topic, Partitions: s.Partitions,
			Required: map[string]string{"cleanup.policy": "delete"}, Advised: map[string]string{"retention.ms": "-1", "retention.bytes": "-1"},
		}
		specs = append(specs, spec.Sized(rowBytes, kafkaBytes))
	}
	return specs
}

func (s Source) topicNames() (all []string) {
	for _, spec := range s.specs() {
		all = append(all, spec.Name)
	}
	return all
}

// findTopics returns those that exist, by name, and refuses any whose settings would lose data.
func (w *sourceWorker) findTopics(ctx context.Context) (map[string]topics.Info, error) {
	found, err := topics.Describe(ctx, w.client, w.topicNames()...)
	if err != nil {
		return nil, err
	}
	for _, spec := range w.specs() {
		if have, exists := found.Topics[spec.Name]; exists && spec.Check(have) != nil {
			return nil, failure.Refuse("%w", spec.Check(have))
		}
	}
	return found.Topics, nil
}

func (w *sourceWorker) provideTopics(ctx context.Context) error {
	found, err := w.findTopics(ctx)
	if err != nil {
		return err
	}
	for _, spec := range w.specs() {
		if have, exists := found[spec.Name]; exists {
			const none = math.MaxInt64
			if !have.Compacted() && min(have.Limit("retention.ms", none), have.Limit("retention.bytes", none)) < none {
				w.log.Warn("a table's topic forgets old records, so a view or sink that starts later will lack rows: set retention.ms and retention.bytes to -1", "topic", spec.Name)
			}
			continue
		}
		forgone, err := spec.Create(ctx, w.client)
		if topics.Disallowed(err) {
			return failure.Refuse("%w", err)
		} else if err != nil {
			return err
		}
		if len(forgone) > 0 {
			w.log.Warn("the cluster refuses some settings of a topic", "topic", spec.Name, "settings", forgone)
		}
		if _, err := topics.Await(ctx, w.client, spec.Name); err != nil {
			return err
		}
	}
	return nil
}

// confirmTopics is findTopics for topics that should all exist. It allows for a broker that lags.
func (w *sourceWorker) confirmTopics(ctx context.Context) (map[string]topics.Info, error) {
	var missing string
	found, err := failure.RetryBriefly(ctx, topics.ArrivalPatience, func() (map[string]topics.Info, error) {
		missing = ""
		found, err := w.findTopics(ctx)
		for _, name := range w.topicNames() {
			if _, exists := found[name]; !exists && err == nil {
				missing, err = name, failure.Mark(failure.Retryable, fmt.Errorf("the brokers do not show topic %s", name))
			}
		}
		return found, err
	})
	if missing != "" && ctx.Err() == nil {
		return nil, failure.Refuse("topic %s was deleted: start the source again, and it will say how to go on", missing)
	}
	return found, err
}

// checkTopic refuses a topic that is no longer the one which a table was written to.
func checkTopic(stored position.Table, now topics.Info) error {
	const remedy = "give the table a topic of another name, into which it is then read from the start"
	switch {
	case now.ID != stored.TopicID:
		return failure.Refuse("topic %s was deleted or re-created, and so lacks rows of %s: %s", stored.Topic, stored.Name, remedy)
	case now.Partitions != stored.Partitions:
		return failure.Refuse("topic %s has %d partitions and had %d, so the changes of a row of %s would lose their order: %s",
			stored.Topic, now.Partitions, stored.Partitions, stored.Name, remedy)
	}
	return nil
}

func batchBytes(topic topics.Info) int { return min(topic.MaxBytesToSend(), maxBatchBytes) }
