package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/topics"
)

// trialSuffix makes the name under which a replacement is tried. No topic of that name is ever created.
const trialSuffix = "-trial"

// planReplacements has the cluster agree to every deletion and creation before the first is made.
func (p *planner) planReplacements(ctx context.Context) error {
	p.replacements = map[string]topics.Spec{}
	for _, d := range p.Dropped {
		spec, err := p.replacementFor(ctx, d)
		if err != nil {
			return fmt.Errorf("topic %s cannot be replaced, so nothing was changed: %w", d.Topic, err)
		}
		p.replacements[d.Topic] = spec
	}
	return nil
}

// replacementFor keeps the replication and the settings that a topic has, as far as the cluster allows.
func (p *planner) replacementFor(ctx context.Context, d Dropped) (topics.Spec, error) {
	old := p.topics[d.Topic]
	spec := topics.Changelog(d.Topic, cmp.Or(d.Partitions, old.Partitions))
	if p.internal(d.Topic) {
		spec = topics.Repartition(d.Topic, spec.Partitions)
	}
	spec.Replicas = old.Replicas
	if err := p.checkMayDelete(ctx, d.Topic); err != nil {
		return spec, err
	}
	if err := p.AdviseOwnSettings(ctx, spec, spec.Name); err != nil {
		return spec, err
	}
	// Of a name that is taken, brokers check only the right to create it. The rest takes a free name.
	if _, err := spec.Try(ctx, p.client); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return spec, fmt.Errorf("asking to create it: %w", err)
	}
	spec.Name += trialSuffix
	trial, err := spec.Try(ctx, p.client)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return spec, fmt.Errorf("grant Create on the name %s too, under which its settings are tried without creating anything: %w", spec.Name, err)
	} else if err != nil {
		return spec, fmt.Errorf("trying its settings under the name %s: %w", spec.Name, err)
	}
	for _, forgone := range trial.Forgone {
		p.note("The cluster refuses %s, so %s is created without.", forgone, d.Topic)
	}
	trial.Spec.Name = d.Topic
	return trial.Spec, nil
}

func (j *Job) checkMayDelete(ctx context.Context, topic string) error {
	rights, err := topics.RightsOn(ctx, j.client, topic)
	if err == nil && rights[topic].Denies(kmsg.ACLOperationDelete) {
		return fmt.Errorf("grant Delete on it: %w", kerr.TopicAuthorizationFailed)
	}
	return err
}

// checkClusterDeletes finds out whether the cluster deletes topics at all. Kafka has no trial for that, so it asks to
// delete one that does not exist.
func (p *planner) checkClusterDeletes(ctx context.Context) error {
	if len(p.Dropped) == 0 {
		return nil
	}
	err := topics.Delete(ctx, p.client, topics.Info{Name: p.Dropped[0].Topic + trialSuffix, ID: uuid.New()})
	if errors.Is(err, kerr.TopicDeletionDisabled) {
		return fmt.Errorf("the cluster deletes no topics, so nothing was changed: set delete.topic.enable, or run the job under a new name: %w", kerr.TopicDeletionDisabled)
	}
	return nil // Any other error is about the made-up topic.
}

// AdviseOwnSettings adds what an operator has set on a topic to a spec's advised settings.
func (j *Job) AdviseOwnSettings(ctx context.Context, spec topics.Spec, topic string) error {
	described, err := j.admin.DescribeTopicConfigs(ctx, topic)
	if err == nil && len(described) == 1 {
		err = described[0].Err
	}
	if err != nil {
		return fmt.Errorf("reading its settings: %w", err)
	}
	for _, topic := range described {
		for _, c := range topic.Configs {
			_, required := spec.Required[c.Key]
			if !required && c.Source == kmsg.ConfigSourceDynamicTopicConfig && c.Value != nil {
				spec.Advised[c.Key] = *c.Value
			}
		}
	}
	return nil
}
