package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lockstep-streams/lockstep/internal/coordinator"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/state"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

const (
	// layoutEvery is how often the job's topics are looked up again.
	layoutEvery = 3 * time.Second
	// settleTime is how long a finding about topics must hold before it stops the job: brokers learn of a change one by one.
	settleTime = 500 * time.Millisecond
)

// layout is the job's topics as the cluster has them. It is immutable.
type layout struct {
	topics.Listing
	stages map[string]*stageLayout
	// internal is every internal topic as it should be, whether or not it exists.
	internal []topics.Spec
}

type stageLayout struct {
	*task.Stage
	partitions int32
	inputs     []topics.Info // the stage's, in order, and then its redrive topic if there is one
	senders    []int32
	changelog  topics.Info
}

// inputsOf leaves out a redrive topic that was made before the stage had that partition.
func (s *stageLayout) inputsOf(partition int32) []topics.Info {
	return slices.DeleteFunc(slices.Clone(s.inputs), func(t topics.Info) bool { return partition >= t.Partitions })
}

func sameTopic(a, b topics.Info) bool { return a.ID == b.ID && a.Partitions == b.Partitions }

// topicNames lists every topic that the job is known to use.
func (w *worker) topicNames() []string {
	job := w.config.Job
	all := append([]string{names.DeadLetters(job)}, w.plan.Outputs...)
	for _, s := range w.plan.Stages {
		all = append(all, names.Changelog(job, s.Name), names.Redrive(job, s.Name))
		for _, in := range s.Inputs {
			all = append(all, in.Topic(job))
		}
	}
	for _, g := range w.plan.Globals {
		all = append(all, g.Topic)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// survey looks at the cluster and refuses what it must. It changes nothing.
func (w *worker) survey(ctx context.Context) (*layout, error) {
	// The offsets are read first: whatever topic they vouch for was created before them.
	committed, err := w.topicsCommitted(ctx)
	if err != nil {
		return nil, err
	}
	l := &layout{stages: map[string]*stageLayout{}}
	if l.Listing, err = topics.Describe(ctx, w.client, w.topicNames()...); err != nil {
		return nil, err
	}
	if err := w.checkUsersTopics(l); err != nil {
		return nil, err
	}
	inputBytes := 0
	for _, stage := range w.plan.Stages {
		s, err := w.layStage(l, stage)
		if err != nil {
			return nil, err
		}
		for _, in := range s.inputs {
			if committed[in.Name] && s.changelog.Name == "" {
				return nil, w.changelogLost(names.Changelog(w.config.Job, stage.Name), "is missing")
			}
			delete(committed, in.Name)
			inputBytes = max(inputBytes, in.MaxBytes())
		}
		l.stages[stage.Name] = s
	}
	for _, topic := range slices.Sorted(maps.Keys(committed)) {
		if !w.plan.Retires(w.config.Job, topic) {
			return nil, refuse("%w", task.DroppedInput(topic))
		}
	}
	l.internal = append(l.internal, topics.DeadLetters(names.DeadLetters(w.config.Job), inputBytes))
	for _, spec := range l.internal {
		if err := spec.Check(l.Topics[spec.Name]); err != nil {
			return nil, refuse("%w", err)
		}
	}
	return l, nil
}

// topicsCommitted lists the topics in which the job has committed an offset.
func (w *worker) topicsCommitted(ctx context.Context) (map[string]bool, error) {
	offsets, err := kadm.NewClient(w.client).FetchOffsets(ctx, w.config.Job)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", w.config.Job, err)
	}
	committed := map[string]bool{}
	for _, o := range offsets.Sorted() {
		if number, err := state.ParseOffsetMetadata(o.Metadata); err != nil {
			return nil, fmt.Errorf("group %s, %s[%d]: %w", w.config.Job, o.Topic, o.Partition, err)
		} else if number > 0 {
			committed[o.Topic] = true
		}
	}
	return committed, nil
}

func (w *worker) checkUsersTopics(l *layout) error {
	for _, s := range w.plan.Stages {
		for _, in := range s.Inputs {
			if _, exists := l.Topics[in.Name]; !exists && !in.Rekey {
				return missingTopic("input", in.Name)
			}
		}
	}
	for _, g := range w.plan.Globals {
		if _, exists := l.Topics[g.Topic]; !exists {
			return missingTopic("global", g.Topic)
		}
	}
	for _, name := range w.plan.Outputs {
		if _, exists := l.Topics[name]; !exists {
			return missingTopic("output", name)
		}
	}
	return nil
}

func missingTopic(role, name string) error {
	return refuse("%s topic %s does not exist: create it, for example with `lockstep topics create %[2]s`", role, name)
}

// layStage works out a stage's partition count: that of the user's topics or else, since it may not change, that of
// its existing re-key topics or else that of the stage before.
func (w *worker) layStage(l *layout, stage *task.Stage) (*stageLayout, error) {
	job := w.config.Job
	s := &stageLayout{Stage: stage, changelog: l.Topics[names.Changelog(job, stage.Name)]}
	var first topics.Info
	for _, rekeys := range []bool{false, true} {
		for _, in := range stage.Inputs {
			switch t, exists := l.Topics[in.Topic(job)]; {
			case !exists || in.Rekey != rekeys:
			case first.Name == "":
				first = t
			case t.Partitions != first.Partitions && (!in.Rekey || t.Partitions > first.Partitions):
				return nil, refuse("stage %s reads %s, with %d partitions, and %s, with %d: its inputs must be partitioned alike, so re-key one of them or read it in another stage",
					stage.Name, first.Name, first.Partitions, t.Name, t.Partitions)
			}
		}
	}
	if s.partitions = first.Partitions; s.partitions == 0 {
		s.partitions = s.changelog.Partitions
	}
	if s.partitions == 0 {
		s.partitions = l.stages[stage.Inputs[0].Writers[0].Name].partitions
	}
	if have := s.changelog.Partitions; have > s.partitions || have > 0 && have < s.partitions && stage.Stateful() {
		return nil, w.repartitioned(stage, first.Name, have, s.partitions)
	}
	l.internal = append(l.internal, topics.Changelog(names.Changelog(job, stage.Name), s.partitions))
	for _, in := range stage.Inputs {
		var senders int32
		if in.Rekey {
			senders = l.stages[in.Writers[0].Name].partitions
			l.internal = append(l.internal, topics.Repartition(in.Topic(job), s.partitions))
		}
		s.inputs, s.senders = append(s.inputs, l.Topics[in.Topic(job)]), append(s.senders, senders)
	}
	if redrive, exists := l.Topics[names.Redrive(job, stage.Name)]; exists {
		s.inputs, s.senders = append(s.inputs, redrive), append(s.senders, 0)
	}
	return s, nil
}

// resolveLayout creates and grows internal topics until they are as they should be, and publishes the layout.
func (w *worker) resolveLayout(ctx context.Context) error {
	doubted := false
	l, err := persist(ctx, w.trouble.about("cannot check the job's topics; retrying"), func() (*layout, error) {
		l, err := w.survey(ctx)
		if task.VerdictOf(err) == task.Fatal && !doubted {
			doubted = loop.Sleep(ctx, settleTime)
			l, err = w.survey(ctx)
		}
		if err != nil {
			return nil, err
		}
		return l, w.provide(ctx, l)
	})
	if err != nil {
		return err
	}
	if old := w.layout.Load(); old != nil {
		for name, was := range old.stages {
			// Tasks restart when their stage's layout is another value.
			if is := l.stages[name]; sameTopic(was.changelog, is.changelog) && slices.EqualFunc(was.inputs, is.inputs, sameTopic) && slices.Equal(was.senders, is.senders) {
				l.stages[name] = was
			}
		}
	}
	w.catalog.learn(l.Topics)
	w.layout.Store(l)
	return nil
}

var errTopicsPending = errors.New("the job's internal topics are being created")

func (w *worker) provide(ctx context.Context, l *layout) (pending error) {
	for _, spec := range l.internal {
		var err error
		switch have, exists := l.Topics[spec.Name]; {
		case !exists:
			err = spec.Create(ctx, w.client)
		case have.Partitions < spec.Partitions:
			err = spec.Grow(ctx, w.client)
		default:
			continue
		}
		if err != nil {
			return err
		}
		pending = errTopicsPending
	}
	return pending
}

// watchLayout stops the job if one of its topics is deleted or re-created, and takes up new partitions.
func (w *worker) watchLayout(ctx context.Context) error {
	doubted := false
	for pause := layoutEvery; loop.Sleep(ctx, pause); {
		old, outputs := w.layout.Load(), w.catalog.known()
		now, err := topics.List(ctx, w.client, slices.Concat(w.topicNames(), slices.Collect(maps.Keys(outputs)))...)
		if final(err) {
			return err
		} else if err != nil {
			continue
		}
		if err := w.checkSameTopics(outputs, now); err != nil && doubted {
			return err
		} else if doubted, pause = err != nil, layoutEvery; doubted {
			pause = 2 * settleTime
			continue
		}
		w.catalog.learn(now.Topics)
		if slices.ContainsFunc(w.topicNames(), func(name string) bool { return now.Topics[name].Partitions > old.Topics[name].Partitions }) {
			if err := w.resolveLayout(ctx); err != nil {
				return err
			}
			loop.Signal(w.supervisor.wake)
			w.member.RequestRound(coordinator.CauseLayout)
		}
	}
	return nil
}

func (w *worker) checkSameTopics(was map[string]topics.Info, now topics.Listing) error {
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if now.Topics[name].ID != was[name].ID {
			return w.topicReplaced(name)
		}
	}
	return nil
}

// topicReplaced is the refusal for any of the job's topics that is no longer the one that it was.
func (w *worker) topicReplaced(name string) error {
	for _, s := range w.layout.Load().stages {
		if s.changelog.Name == name {
			return w.changelogLost(name, "was deleted or re-created")
		}
		if slices.ContainsFunc(s.inputs[:len(s.Inputs)], func(t topics.Info) bool { return t.Name == name }) {
			return w.inputReplaced(name)
		}
	}
	return refuse("topic %s was deleted or re-created while the job ran, and what it held is gone: if that was meant, start the job again", name)
}
