package graph

import "slices"

// IsEmpty reports whether nothing was declared but the job's name.
func (b *Builder) IsEmpty() bool {
	isUsed := func(s *Stage) bool { return len(s.Inputs)+len(s.Tables) > 0 }
	return len(b.plan.Steps)+len(b.plan.Outputs)+len(b.plan.Globals)+len(b.mistakes) == 0 && !slices.ContainsFunc(b.plan.Stages, isUsed)
}
