package worker

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// featureNames lists what this build reads, for the group.
func featureNames() (names []string) {
	for _, feature := range changelog.Features() {
		names = append(names, string(feature))
	}
	return append(names, deadletter.OriginFeature)
}

// allRead reports whether every member of the group has a feature, as of the last round.
func (w *worker) allRead(feature string) bool {
	view, _ := w.member.View()
	return slices.Contains(view.Features, feature)
}

// usesEventTime reports whether the job exchanges watermarks. The first release does that in another way, so its
// workers and these would each wait for, or misread, the time of the others.
func usesEventTime(plan *graph.Plan) bool {
	return slices.ContainsFunc(plan.Stages, func(s *graph.Stage) bool { return s.Timed })
}
