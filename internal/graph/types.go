package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/changelog"
)

// Types describes the keys and values that a table or a re-key stores. It is nil for a table that holds none of the
// user's, or only those that another table describes.
type Types interface {
	// Follow compares this build with what the last commit recorded, which may be nothing. It returns what to record
	// from now on and what changes, or a refusal.
	Follow(recorded string) (next string, changes []string, err error)
	// Tags reports whether this build writes values that carry a version.
	Tags() bool
}

const rekeyPrefix = "rekey:"

// RekeysOf lists the re-keys that a commit's task read or sent to. The first release recorded none.
func RekeysOf(commit changelog.Commit) (rekeys []string) {
	for _, name := range slices.Sorted(maps.Keys(commit.Types)) {
		if rekey, found := strings.CutPrefix(name, rekeyPrefix); found {
			rekeys = append(rekeys, rekey)
		}
	}
	return rekeys
}

// types lists what the stage stores, by the name that it is recorded under. A re-key is recorded at both ends: its
// reader must not misread old records, and its sender must not write any that a reader of the old build would misread.
func (s *Stage) types() map[string]Types {
	all := map[string]Types{}
	for _, table := range s.Tables {
		all[table.Name] = table.Types
	}
	for _, in := range slices.Concat(s.Inputs, s.Rekeys) {
		if in.Rekey {
			all[rekeyPrefix+in.Name] = in.Types
		}
	}
	maps.DeleteFunc(all, func(_ string, types Types) bool { return types == nil })
	return all
}

// FollowTypes refuses a build that would misread the types that a commit has recorded. Otherwise it returns those
// to record from now on, and says what changes.
func (s *Stage) FollowTypes(last changelog.Commit) (next changelog.Types, changes []string, err error) {
	all := s.types()
	if len(all) > 0 && last.Number > 0 && len(last.Types) == 0 {
		changes = append(changes, "no types are recorded yet, so what is stored is taken to have this build's, in version 1")
	}
	next = changelog.Types{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text, changed, err := all[name].Follow(last.Types[name])
		if err != nil {
			return nil, nil, fmt.Errorf("stage %s: %w", s.Name, err)
		}
		next[name] = text
		if last.Number > 0 {
			changes = append(changes, changed...)
		}
	}
	return next, changes, nil
}

// WritesTags reports whether the stage stores or sends values that carry a version.
func (s *Stage) WritesTags() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.types())), Types.Tags)
}
