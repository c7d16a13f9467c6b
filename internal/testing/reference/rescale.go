package reference

import (
	"math/big"
	"slices"
)

// Rescale gives every topic that a From reads more partitions, and then moves the job's state. See docs/rescale.md.
type Rescale struct {
	To    int `json:"to"`
	Grown int `json:"grown"` // after this many input records
	After int `json:"after"` // the state is moved after this many
	// Rekeys, unless it is zero, is the count of the stages that read only re-keys from then on.
	Rekeys int `json:"rekeys,omitempty"`
	// Stateful names the inputs whose stages keep state.
	Stateful []string `json:"stateful,omitempty"`
}

// rescaledInput follows one input through a rescale.
type rescaledInput struct {
	*solver
	step     *Step
	was      int
	stateful bool
	atGrowth []int64          // the partitions' marks
	atMove   []int64          // likewise
	latest   map[string]int64 // each key's timestamps in its old partition
	marks    map[string]int64 // of each key's last record before the move
	moved    map[string]bool  // the keys that have been written to their new partition
}

func (e *solver) rescaled(s *Step) *rescaledInput {
	if e.Rescale == nil || s.Kind != From {
		return nil
	}
	return &rescaledInput{solver: e, step: s, was: e.was, stateful: slices.Contains(e.Rescale.Stateful, s.Name), latest: map[string]int64{}, marks: map[string]int64{}, moved: map[string]bool{}}
}

// pass is told that so many records have been written. When the state moves, partitions that share keys go on from
// the furthest of their marks.
func (x *rescaledInput) pass(written int, reached []int64) {
	if x == nil {
		return
	}
	if written == x.Rescale.Grown {
		x.atGrowth = slices.Clone(reached)
	}
	if written != x.Rescale.After {
		return
	}
	x.atMove = slices.Clone(reached)
	classes := int(new(big.Int).GCD(nil, nil, big.NewInt(int64(x.was)), big.NewInt(int64(x.Partitions))).Int64())
	for p := range reached {
		for other := p % classes; other < len(reached) && x.stateful; other += classes {
			reached[p] = max(reached[p], x.atMove[other])
		}
	}
}

// place gives a record the task and the path that it has after the rescale.
func (x *rescaledInput) place(index int, r *record, reached []int64) {
	switch {
	case x == nil:
		return
	case !x.stateful:
		if x.atMove != nil {
			reached = x.atMove
		}
		if r.partition >= x.was && r.mark < slices.Max(reached) {
			x.undetermined(x.step, "how far later stages had come when a partition was added")
		}
		return
	}
	oldHome := r.partition % x.was
	if !r.nullKey() {
		oldHome = PartitionOf(r.key, x.was)
	}
	fresh, beforeMove := r.partition != oldHome, index < x.Rescale.After
	if fresh && beforeMove && r.mark < x.atGrowth[oldHome] {
		x.undetermined(x.step, "how far the key's old task had read")
	}
	if r.nullKey() {
		return
	}
	timestamp := x.Input[index].Time
	if x.step.By == ByValue && !r.tombstone() {
		timestamp = 0
	}
	latest, seen := x.latest[r.key]
	if fresh && beforeMove && seen && timestamp < latest || !fresh && x.moved[r.key] {
		x.undetermined(x.step, "the order between a key's two partitions")
	}
	if x.moved[r.key] = x.moved[r.key] || fresh; !fresh && (!seen || timestamp > latest) {
		x.latest[r.key] = timestamp
	}
	if beforeMove {
		if last, seen := x.marks[r.key]; seen {
			r.mark = max(r.mark, last)
		}
		x.marks[r.key] = r.mark
	}
	r.partition = PartitionOf(r.key, x.Partitions)
	r.path = x.extend(x.step.Name, "", *r)
}
