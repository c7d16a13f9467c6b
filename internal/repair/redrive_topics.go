package repair

import (
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/topics"
)

// provideNotes makes the progress topic.
func (s *settler) provideNotes(ctx context.Context) (err error) {
	s.notes, err = s.provideTopic(ctx, topics.Changelog(s.progressTopic(), 1), s.notes.Name != "", 0)
	s.limits, s.capped = map[string]int{s.notes.Name: s.notes.MaxBytes()}, map[string]error{}
	return err
}

// provide makes the topics for letters whose largest record in each stage has the given size.
func (r *redrive) provide(ctx context.Context, largest map[string]int) error {
	if err := r.provideNotes(ctx); err != nil {
		return err
	}
	if r.ToInput {
		for name, input := range r.router.inputs {
			r.limits[name] = input.MaxBytes()
		}
		return nil
	}
	for stage, size := range largest {
		// Like a re-key's topic, it must keep what the job has not read, however long that takes.
		spec := topics.Repartition(r.router.known.naming.Redrive(stage), r.router.known.stage(stage).changelog.Partitions)
		spec = spec.Sized(max(size, r.letters.MaxBytes()), r.letters.MaxBytes())
		_, exists := r.router.known.topics[spec.Name]
		topic, err := r.provideTopic(ctx, spec, exists, size)
		if err != nil {
			return err
		}
		r.limits[topic.Name] = topic.MaxBytes()
	}
	return nil
}

// provideTopic creates a topic, or gives it the partitions that it lacks and, if the cluster allows, the size limit.
func (s *settler) provideTopic(ctx context.Context, spec topics.Spec, exists bool, size int) (topics.Info, error) {
	if !exists {
		if _, err := spec.Create(ctx, s.client); err != nil {
			return topics.Info{}, err
		}
	}
	have, err := s.awaitTopic(ctx, spec.Name, func(t topics.Info) bool { return t.Partitions > 0 })
	if err == nil {
		err = spec.Check(have)
	}
	if err == nil && have.Partitions < spec.Partitions {
		err = spec.Grow(ctx, s.client)
	}
	if err != nil {
		return have, err
	}
	if have.MaxBytes() < size {
		if err := s.raiseLimit(ctx, spec.Name, size); err != nil {
			s.capped[spec.Name], size = err, 0 // The letters that fit are still sent.
		}
	}
	return s.awaitTopic(ctx, spec.Name, func(t topics.Info) bool { return t.Partitions >= spec.Partitions && t.MaxBytes() >= size })
}

func (j *Job) raiseLimit(ctx context.Context, topic string, size int) error {
	altered, err := j.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new(strconv.Itoa(size))}}, topic)
	if err == nil && len(altered) == 1 {
		err = altered[0].Err
	}
	if err != nil {
		return fmt.Errorf("raising max.message.bytes of topic %s to %d: %w", topic, size, err)
	}
	return nil
}
