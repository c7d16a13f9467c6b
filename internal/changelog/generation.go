package changelog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/state"
)

// GenerationKey is the key of every record in a job's [names.Generations] topic.
const GenerationKey = "generation"

// Generation says which set of internal topics a job uses. The zero value is that of a job which has only had one.
type Generation struct {
	Number names.Generation `json:"number"`
	// Highest is the last number that was taken. Each attempt takes its own, so that one which was frozen and wakes
	// cannot write into the topics of another.
	Highest names.Generation `json:"highest"`
	// Rules is, for each stage whose state has been rescaled, the rule by which its keys were placed.
	Rules map[string]partitioner.Rule `json:"rules,omitempty"`
	// Handovers lists the inputs that have a handover topic.
	Handovers []string `json:"handovers,omitempty"`
	// Obsolete lists topics of other generations that may still exist.
	Obsolete []string `json:"obsolete,omitempty"`
}

// Owner returns the task, of so many, that has the key of a record which the stage once read from the given partition.
func (g Generation) Owner(stage string, key []byte, was, tasks int32) int32 {
	switch rule, rescaled := g.Rules[stage]; {
	case !rescaled:
		return was
	case key == nil:
		return was % tasks
	default:
		return rule.Partition(key, tasks)
	}
}

// Encode returns the record's value.
func (g Generation) Encode() []byte { return append([]byte{state.Version}, marshal(g)...) }

// DecodeGeneration undoes Encode.
func DecodeGeneration(value []byte) (g Generation, err error) {
	if err := checkVersion(value); err != nil {
		return g, err
	}
	if err := json.Unmarshal(value[1:], &g); err != nil {
		return g, fmt.Errorf("%w: %w", state.ErrFormat, err)
	}
	for stage, rule := range g.Rules {
		if !rule.IsHash() {
			return g, fmt.Errorf("%w: stage %.100q is partitioned by %.100q, which this build does not know", state.ErrFormat, stage, rule)
		}
	}
	return g, nil
}

// ReadGeneration returns the last committed record in a span of the generations topic.
func ReadGeneration(ctx context.Context, scan Scan, p fetch.Partition, whole fetch.Span) (last Generation, err error) {
	err = scan(ctx, p, whole, func(r *fetch.Record) (more bool, err error) {
		if last, err = DecodeGeneration(r.Value); err != nil {
			return false, fmt.Errorf("%s at offset %d: %w", p, r.Offset, err)
		}
		return true, nil
	})
	return last, err
}
