// Package runner runs one worker of a source.
//
// The source is one task. Its owner takes the stored position over, and then two goroutines work until either fails:
// the feed reads PostgreSQL and cuts batches, and the journal commits each with its position. Any failure drops both,
// and all that they hold, and the task is taken over again. PostgreSQL hears only of positions that have committed.
package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/worker"
)

func init() { beside.ExpectSources() }

// maxPartitions is the most that a table's topic is created with.
const maxPartitions = 10_000

// Source says what to follow.
type Source struct {
	Name, URL  string
	Partitions int32 // of a topic that has to be created
	Routes     []Route
}

// Route leads a table, as SQL names it, into a topic.
type Route struct{ Table, Topic string }

func (s Source) group() string         { return s.Name + "-source" }
func (s Source) positionTopic() string { return s.group() + "-position" }

var notInSlotNames = regexp.MustCompile(`[^a-z0-9_]`)

// slot names the slot and the publication. It leaves room for a suffix within PostgreSQL's 63 bytes.
func (s Source) slot() string {
	const longest = 56
	name := "lockstep_" + notInSlotNames.ReplaceAllString(strings.ToLower(s.Name), "_")
	if len(name) > longest {
		suffix := fmt.Sprintf("_%.6x", sha256.Sum256([]byte(s.Name)))
		name = name[:longest-len(suffix)] + suffix
	}
	return name
}

// startOver is the remedy for a position that is of no more use.
func (s Source) startOver() string {
	return fmt.Sprintf("to read all tables again, delete topic %s and, if the slot exists, run SELECT pg_drop_replication_slot('%s')", s.positionTopic(), s.slot())
}

// Run runs one worker until ctx ends or, under UntilEnd, Kafka has all that had committed at its start.
func (s Source) Run(ctx context.Context, config worker.Config) error {
	config, err := s.complete(config)
	if err != nil {
		return s.explain(ctx, err)
	}
	var topics []string
	for _, route := range s.Routes {
		topics = append(topics, route.Topic)
	}
	beside.OfferTopics(ctx, topics, func(ctx context.Context) error { return s.explain(ctx, s.createTopics(ctx, config)) })
	if beside.OfferPlan(ctx, func(ctx context.Context, out io.Writer) error { return s.explain(ctx, s.printPlan(ctx, out, config)) }) {
		return nil
	}
	return s.explain(ctx, s.run(ctx, config))
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (s Source) complete(config worker.Config) (worker.Config, error) {
	if err := names.Check("source", s.Name); err != nil {
		return config, err
	}
	if len(s.Routes) == 0 {
		return config, errors.New("it has no table")
	}
	if s.Partitions < 1 || s.Partitions > maxPartitions {
		return config, fmt.Errorf("Options.Partitions is %d, and must be from 1 to %d", s.Partitions, maxPartitions)
	}
	taken := map[string]bool{s.positionTopic(): true}
	for _, r := range s.Routes {
		switch {
		case !topicName.MatchString(r.Topic):
			return config, fmt.Errorf("%.300q cannot name a topic: use up to 249 letters, digits, dots, hyphens and underscores", r.Topic)
		case taken[r.Topic]:
			return config, fmt.Errorf("topic %s is used twice: give each table its own", r.Topic)
		}
		taken[r.Topic] = true
	}
	config.Job = s.Name
	return config.Complete()
}

// explain names the source in an error. The end of ctx is none.
func (s Source) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return fmt.Errorf("source %s: %w", s.Name, conn.Explain(err))
}
