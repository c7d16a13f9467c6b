package worker

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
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
