package changelog

import (
	"fmt"
	"slices"

	"github.com/lockstep-streams/lockstep/state"
)

// Feature names something in a task's record that a build must understand before it may go on from there.
type Feature string

// The features that this build knows.
const (
	// Progress is event time as marks on records and progress in offset metadata.
	Progress Feature = "progress"
	// Versions is stored values that carry the version of their type.
	Versions Feature = "versions"
	// Partitioner is re-keys that hash in another way than Kafka's Java producer.
	Partitioner Feature = "partitioner"
	// Effects is requests that wait in state to be made outside.
	Effects Feature = "effects"
	// Handover is inputs whose records may belong to another task than that of their partition.
	Handover Feature = "handover"
)

// Features lists all that this build knows.
func Features() []Feature { return []Feature{Effects, Handover, Partitioner, Progress, Versions} }

func checkFeatures(required []Feature) error {
	for _, feature := range required {
		if !slices.Contains(Features(), feature) {
			return fmt.Errorf("%w: the last commit requires the feature %q, which this build lacks", state.ErrFormat, feature)
		}
	}
	return nil
}

// Require adds a feature to those that the commit requires.
func (c *Commit) Require(feature Feature) {
	if !c.Has(feature) {
		c.Requires = append(slices.Clip(c.Requires), feature)
	}
}

// Has reports whether the commit requires a feature.
func (c Commit) Has(feature Feature) bool { return slices.Contains(c.Requires, feature) }
