package topics

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
)

// Spec is an internal topic as it should be.
type Spec struct {
	Name       string
	Partitions int32
	Replicas   int16             // zero for the cluster's default
	Required   map[string]string // settings without which data would be lost
	Advised    map[string]string // settings that it is created with if the cluster allows, and that an operator may change
	Fallback   map[string]string // what to ask for instead of an advised value that is refused
}

// Compaction and purging leave the open segment alone, so segments are small.
const segmentBytes = "67108864"

// letterRoom is what a dead letter may need beside the record that failed.
const letterRoom = 64 << 10

// handoverRoom is what a record needs beside itself when it is handed over.
const handoverRoom = 1 << 10

// leastKeptDeletes is the shortest delete.retention.ms under which a reader can hope to reach a topic's end in time.
const leastKeptDeletes = time.Second

// Changelog specifies a stage's changelog.
func Changelog(name string, partitions int32) Spec {
	return Spec{
		Name: name, Partitions: partitions,
		Required: map[string]string{"cleanup.policy": "compact"},
		Advised:  map[string]string{"segment.bytes": segmentBytes},
	}
}

// Repartition specifies a re-key's topic. The job itself purges what it has committed.
func Repartition(name string, partitions int32) Spec {
	return Spec{
		Name: name, Partitions: partitions,
		Required: map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		Advised:  map[string]string{"segment.bytes": segmentBytes},
	}
}

// Handover specifies an input's handover topic, given the largest batch that the input takes.
func Handover(name string, partitions int32, inputBytes int) Spec {
	return Repartition(name, partitions).Sized(min(inputBytes, 1<<30)+handoverRoom, inputBytes)
}

// Generations specifies the topic that says which generation a job is in.
func Generations(name string) Spec {
	return Spec{Name: name, Partitions: 1, Required: map[string]string{"cleanup.policy": "compact"}, Advised: map[string]string{}}
}

// DeadLetters specifies a job's dead letter topic, given the largest batch that its inputs take. A letter that does
// not fit points to its record instead of holding it.
func DeadLetters(name string, inputBytes int) Spec {
	spec := Spec{
		Name: name, Partitions: 1,
		Required: map[string]string{"cleanup.policy": "delete"},
		Advised:  map[string]string{"retention.ms": "-1"},
	}
	return spec.Sized(min(inputBytes, 1<<30)+letterRoom, inputBytes)
}

// Sized asks for batches of the wanted size. If the cluster caps them below that, it asks for the known size, which
// should be one that another topic has.
func (s Spec) Sized(wanted, known int) Spec {
	s.Advised = maps.Clone(s.Advised)
	s.Advised["max.message.bytes"] = strconv.Itoa(wanted)
	s.Fallback = map[string]string{"max.message.bytes": strconv.Itoa(known)}
	return s
}

// Settings are all that the topic is created with.
func (s Spec) Settings() map[string]string {
	all := maps.Clone(s.Required)
	maps.Copy(all, s.Advised)
	return all
}

// Check refuses an existing topic whose settings would lose data.
func (s Spec) Check(have Info) error {
	for _, key := range slices.Sorted(maps.Keys(s.Required)) {
		want := s.Required[key]
		got, reported := have.Settings[key]
		bothUnlimited := want == "-1" && have.Limit(key, 0) == math.MaxInt64
		if reported && got != want && !bothUnlimited {
			return have.wrong(key, want)
		}
	}
	return have.CheckKeepsDeletes()
}

// CheckKeepsDeletes refuses a compacted topic whose tombstones may be gone before a reader gets to them.
func (t Info) CheckKeepsDeletes() error {
	if t.KeepsDeletes() < leastKeptDeletes {
		return t.wrong("delete.retention.ms", "86400000")
	}
	return nil
}

func (t Info) wrong(key, want string) error {
	return fmt.Errorf("topic %s has %s=%s, which would lose data: run kafka-configs --alter --topic %[1]s --add-config %[2]s=%[4]s",
		t.Name, key, t.Settings[key], want)
}
