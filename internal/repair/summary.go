package repair

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// maxGroups bounds a summary of errors that each differ in their words.
	maxGroups = 1000
	// otherErrors stands for the errors that found no room in a summary.
	otherErrors = "(other errors)"
)

// ErrorGroup is the letters of one stage whose errors have one [ErrorPattern].
type ErrorGroup struct {
	Letters int    `json:"letters"`
	Stage   string `json:"stage"`
	// Error is their pattern or, if they all have the same error, that.
	Error   string    `json:"error"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Example string    `json:"example"` // the id of the last
}

// Summary counts letters by their error. The zero value is empty.
type Summary struct{ groups map[groupKey]*ErrorGroup }

type groupKey struct{ stage, pattern string }

// Add counts a letter.
func (s *Summary) Add(d *DeadLetter) {
	cause := d.Cause()
	key := groupKey{d.Letter.Stage, ErrorPattern(cause)}
	if s.groups[key] == nil && len(s.groups) >= maxGroups {
		key, cause = groupKey{pattern: otherErrors}, otherErrors
	}
	g := s.groups[key]
	if g == nil {
		g = &ErrorGroup{Stage: key.stage, Error: cause, First: d.FailedAt}
		if s.groups == nil {
			s.groups = map[groupKey]*ErrorGroup{}
		}
		s.groups[key] = g
	}
	g.Letters++
	if cause != g.Error {
		g.Error = key.pattern
	}
	if d.FailedAt.Before(g.First) {
		g.First = d.FailedAt
	}
	if !d.FailedAt.Before(g.Last) {
		g.Last, g.Example = d.FailedAt, d.ID.String()
	}
}

// Groups returns the groups, the largest first.
func (s *Summary) Groups() []*ErrorGroup {
	return slices.SortedFunc(maps.Values(s.groups), func(a, b *ErrorGroup) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Error, b.Error))
	})
}
