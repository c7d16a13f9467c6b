package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Spec is an internal topic as it should be. It takes the cluster's default replication.
type Spec struct {
	Name       string
	Partitions int32
	Required   map[string]string // settings without which data would be lost
	Advised    map[string]string // settings that it is created with, and that an operator may change
}

// Compaction and purging leave the open segment alone, so segments are small.
const segmentBytes = "67108864"

// letterRoom is what a dead letter may need beside the record that failed.
const letterRoom = 64 << 10

// Changelog specifies a stage's changelog.
func Changelog(name string, partitions int32) Spec {
	return Spec{name, partitions, map[string]string{"cleanup.policy": "compact"}, map[string]string{"segment.bytes": segmentBytes}}
}

// Repartition specifies a re-key's topic. The job itself purges what it has committed.
func Repartition(name string, partitions int32) Spec {
	required := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	return Spec{name, partitions, required, map[string]string{"segment.bytes": segmentBytes}}
}

// DeadLetters specifies a job's dead letter topic, given the largest batch that its inputs take.
func DeadLetters(name string, inputBytes int) Spec {
	advised := map[string]string{"retention.ms": "-1", "max.message.bytes": strconv.Itoa(min(inputBytes, 1<<30) + letterRoom)}
	return Spec{name, 1, map[string]string{"cleanup.policy": "delete"}, advised}
}

// Settings are all that the topic is created with.
func (s Spec) Settings() map[string]string {
	all := maps.Clone(s.Required)
	maps.Copy(all, s.Advised)
	return all
}

// Create creates the topic, unless it exists.
func (s Spec) Create(ctx context.Context, client *kgo.Client) error {
	settings := map[string]*string{}
	for key, value := range s.Settings() {
		settings[key] = &value
	}
	created, err := kadm.NewClient(client).CreateTopic(ctx, s.Partitions, -1, settings, s.Name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("creating topic %s: %w %s", s.Name, err, created.ErrMessage)
	}
	return nil
}

// Grow adds partitions until the topic has as many as specified.
func (s Spec) Grow(ctx context.Context, client *kgo.Client) error {
	grown, err := kadm.NewClient(client).UpdatePartitions(ctx, int(s.Partitions), s.Name)
	if err == nil {
		err = grown.Error()
	}
	if err != nil && !errors.Is(err, kerr.InvalidPartitions) { // Another worker was first.
		return fmt.Errorf("adding partitions to topic %s: %w", s.Name, err)
	}
	return nil
}

// Check refuses an existing topic whose settings would lose data.
func (s Spec) Check(have Info) error {
	for _, key := range slices.Sorted(maps.Keys(s.Required)) {
		if got, reported := have.Settings[key]; reported && got != s.Required[key] {
			return s.wrong(key, got, s.Required[key])
		}
	}
	if have.KeepsDeletes() < time.Second {
		return s.wrong("delete.retention.ms", have.Settings["delete.retention.ms"], "86400000")
	}
	return nil
}

func (s Spec) wrong(key, got, want string) error {
	return fmt.Errorf("topic %s has %s=%s, which would lose data: run kafka-configs --alter --topic %[1]s --add-config %[2]s=%[4]s", s.Name, key, got, want)
}
