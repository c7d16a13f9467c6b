package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
)

// rekeysIntoState lists the re-keys, to or from the stage, whose partitioner decides where state lies.
func (s *Stage) rekeysIntoState() []*Input {
	return slices.DeleteFunc(slices.Concat(s.Inputs, s.Rekeys), func(in *Input) bool { return !in.Rekey || !in.Stage.Stateful() })
}

// NoteRekeyRules records the stage's partitioners in a commit. An older build would go on with murmur2, so another
// rule is a feature.
func (s *Stage) NoteRekeyRules(commit *changelog.Commit) {
	commit.Partitioners = changelog.Partitioners{}
	for _, in := range s.rekeysIntoState() {
		commit.Partitioners[in.Name] = in.Rule()
		if in.Rule() != partitioner.Murmur2 {
			commit.Require(changelog.Partitioner)
		}
	}
}

// checkRekeyRules refuses a build that would send keys away from their state. The sending stage checks too, or it
// could write records before the receiving one has refused.
func (s *Stage) checkRekeyRules(job string, last changelog.Commit) error {
	for _, in := range s.rekeysIntoState() {
		was := last.Partitioners[in.Name]
		hasRead := slices.ContainsFunc(last.Inputs, func(at changelog.Input) bool { return names.Plain(job, at.Topic) == in.Topic(job) })
		if hasRead && len(last.Tables) > 0 {
			was = cmp.Or(was, partitioner.Murmur2) // The first release knew no other, and recorded none.
		}
		if was != partitioner.Unnamed && was != in.Rule() {
			return fmt.Errorf("re-key %q has placed the state of stage %s by %s, and this build would send its keys by %s: roll back, or give the re-key and that state new names and retire the old ones",
				in.Name, in.Stage.Name, was, in.Rule())
		}
	}
	return nil
}
