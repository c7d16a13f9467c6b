package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/brokers"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Survey looks at the cluster and refuses what it must. It changes nothing.
//
// Brokers learn of a change one by one. So a refusal counts only if a second look finds one too, and a topic is taken
// for missing only when it has had time to arrive.
func (j Job) Survey(ctx context.Context, client *kgo.Client) (*Layout, error) {
	return lookAgain(ctx, func() (*Layout, error) { return j.look(ctx, client) })
}

func lookAgain(ctx context.Context, look func() (*Layout, error)) (*Layout, error) {
	began := time.Now()
	for again := false; ; again = true {
		l, err := look()
		_, missing := errors.AsType[MissingTopicErrors](err)
		mayArrive := missing && time.Since(began) < topics.ArrivalPatience
		if !failure.IsRefusal(err) || again && !mayArrive || !loop.Sleep(ctx, SecondLookAfter) {
			return l, err
		}
	}
}

func (j Job) look(ctx context.Context, client *kgo.Client) (*Layout, error) {
	found, committed, err := j.find(ctx, client)
	if err != nil {
		return nil, err
	}
	l, err := found.Job.Lay(found.Listing, committed)
	if err != nil {
		return nil, err
	}
	l.Offer = found.Offer
	return l, nil
}

// Find is [Job.Survey] for a command that mends what a survey would refuse. Its layout has no stages.
func (j Job) Find(ctx context.Context, client *kgo.Client) (*Layout, error) {
	return lookAgain(ctx, func() (*Layout, error) {
		l, _, err := j.find(ctx, client)
		if err != nil {
			return nil, err
		}
		return l, l.Job.checkUsersTopics(l)
	})
}

// find also returns the topics in which the job has committed offsets.
func (j Job) find(ctx context.Context, client *kgo.Client) (l *Layout, committed map[string]bool, err error) {
	offer, err := brokers.Ask(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	if err := offer.Check(); err != nil {
		return nil, nil, err
	}
	// The offsets are read first: whatever topic they vouch for was created before them.
	if committed, err = j.topicsCommitted(ctx, client); err != nil {
		return nil, nil, err
	}
	if err := offer.CheckGroup(ctx, client, j.Name); err != nil {
		return nil, nil, err
	}
	if j.Generation, err = ReadGeneration(ctx, client, j.Name); err != nil {
		return nil, nil, err
	}
	if j, _, err = j.bind(ctx, client); err != nil {
		return nil, nil, err
	}
	found, err := topics.Describe(ctx, client, j.topicNames()...)
	return &Layout{Listing: found, Job: j, Offer: offer}, committed, err
}

// Lay works out the layout from the topics that exist, and from those in which the job has committed offsets.
func (j Job) Lay(found topics.Listing, committed map[string]bool) (*Layout, error) {
	l := &Layout{Listing: found, Job: j, Stages: map[string]*Stage{}}
	committed, err := j.inThisGeneration(committed)
	if err != nil {
		return nil, err
	}
	if err := j.checkUsersTopics(l); err != nil {
		return nil, err
	}
	inputBytes := 0
	for _, stage := range j.Plan.Stages {
		s, err := j.layStage(l, stage)
		if err != nil {
			return nil, err
		}
		for _, in := range s.Inputs {
			if committed[in.Name] && s.Changelog.Name == "" {
				return nil, changelog.Missing(j.Name, stage.Name, j.Naming().Changelog(stage.Name), in.Name).Refusal()
			}
			delete(committed, in.Name)
			inputBytes = max(inputBytes, in.MaxBytes())
		}
		l.Stages[stage.Name] = s
	}
	for _, topic := range slices.Sorted(maps.Keys(committed)) {
		if !j.Plan.Retires(j.Name, topic) {
			return nil, failure.Refuse("%w", graph.DroppedInput(j.Name, topic))
		}
		l.Retired = append(l.Retired, topic)
	}
	l.Internal = append(l.Internal, topics.DeadLetters(names.DeadLetters(j.Name), inputBytes))
	for _, spec := range l.Internal {
		if err := spec.Check(l.Topics[spec.Name]); err != nil {
			return nil, failure.Refuse("%w", err)
		}
	}
	for _, global := range j.Plan.Globals {
		if err := l.Topics[global.Topic].CheckKeepsDeletes(); err != nil {
			return nil, failure.Refuse("%w", err)
		}
	}
	return l, nil
}

// topicsCommitted lists the topics in which the job has committed an offset.
func (j Job) topicsCommitted(ctx context.Context, client *kgo.Client) (map[string]bool, error) {
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, j.Name)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", j.Name, err)
	}
	committed := map[string]bool{}
	for _, o := range offsets.Sorted() {
		if number, err := changelog.ParseOffsetMetadata(o.Metadata); err != nil {
			return nil, fmt.Errorf("group %s, %s[%d]: %w", j.Name, o.Topic, o.Partition, err)
		} else if number > 0 {
			committed[o.Topic] = true
		}
	}
	return committed, nil
}

// MissingTopicErrors says of each how to create it.
type MissingTopicErrors []struct{ name, advice string }

func (m MissingTopicErrors) Error() string {
	advice := make([]string, len(m))
	for i, topic := range m {
		advice[i] = topic.advice
	}
	return strings.Join(advice, "; ")
}

// Without leaves out the named topics.
func (m MissingTopicErrors) Without(names []string) (rest MissingTopicErrors) {
	for _, topic := range m {
		if !slices.Contains(names, topic.name) {
			rest = append(rest, topic)
		}
	}
	return rest
}

// checkUsersTopics names every missing topic at once. An input needs as many partitions as the others of its stage.
func (j Job) checkUsersTopics(l *Layout) error {
	var missing MissingTopicErrors
	need := func(role, name string, partitions int32) {
		if _, exists := l.Topics[name]; !exists {
			missing = append(missing, MissingTopicErrors{{name, missingTopic(role, name, partitions)}}...)
		}
	}
	for _, s := range j.Plan.Stages {
		partitions := l.Topics[j.Naming().Changelog(s.Name)].Partitions
		for _, in := range s.Inputs {
			partitions = cmp.Or(partitions, l.Topics[j.Naming().Topic(in)].Partitions)
		}
		for _, in := range s.Inputs {
			if !in.Rekey {
				need("input", in.Name, partitions)
			}
		}
	}
	for _, g := range j.Plan.Globals {
		need("global", g.Topic, 0)
	}
	for _, name := range j.Plan.Outputs {
		need("output", name, 0)
	}
	if len(missing) > 0 {
		return failure.Mark(failure.Fatal, missing)
	}
	return nil
}

func missingTopic(role, name string, partitions int32) string {
	command := "lockstep topics create " + name
	if partitions > 0 {
		command += fmt.Sprint(" --partitions ", partitions)
	}
	return fmt.Sprintf("%s topic %s does not exist: create it, for example with `%s`", role, name, command)
}
