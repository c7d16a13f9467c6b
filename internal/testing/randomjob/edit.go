package randomjob

import (
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
)

// The functions of this file return a changed copy of a case, or nil if the change leaves no job that can be built.

func clone(c *reference.Case) *reference.Case {
	copied := &reference.Case{Partitions: c.Partitions, Steps: slices.Clone(c.Steps), Input: slices.Clone(c.Input)}
	for i := range copied.Steps {
		copied.Steps[i].In = slices.Clone(copied.Steps[i].In)
	}
	if c.Release != nil {
		copied.Release = &reference.Release{After: c.Release.After, Grace: maps.Clone(c.Release.Grace)}
	}
	if c.Rescale != nil {
		copied.Rescale = new(*c.Rescale)
	}
	return copied
}

func withoutRelease(c *reference.Case) *reference.Case {
	return &reference.Case{Partitions: c.Partitions, Steps: c.Steps, Input: c.Input}
}

// withoutChange keeps the release from changing a step or, if it does not change that one, moves it to the start.
func withoutChange(c *reference.Case, step string) *reference.Case {
	c = clone(c)
	if _, changed := c.Release.Grace[step]; changed {
		delete(c.Release.Grace, step)
	} else {
		c.Release.After = 0
		clear(c.Release.Grace)
	}
	return c
}

func withoutInput(c *reference.Case, drop func(index int) bool) *reference.Case {
	fewer := clone(c)
	fewer.Input = nil
	for i, r := range c.Input {
		if !drop(i) {
			fewer.Input = append(fewer.Input, r)
			continue
		}
		if c.Release != nil && i < c.Release.After {
			fewer.Release.After--
		}
		if c.Rescale != nil && i < c.Rescale.Grown {
			fewer.Rescale.Grown--
		}
		if c.Rescale != nil && i < c.Rescale.After {
			fewer.Rescale.After--
		}
	}
	return fewer
}

// cut removes a step with all that follows it.
func cut(c *reference.Case, step int) *reference.Case {
	c = clone(c)
	c.Steps = slices.Delete(c.Steps, step, step+1)
	return tidy(c)
}

// bypass removes a step, and gives its readers one of its inputs instead. Two stages become one if it was a re-key.
func bypass(c *reference.Case, step, input int) *reference.Case {
	gone := c.Steps[step]
	if input >= len(gone.In) || gone.IsTable() {
		return nil
	}
	c = clone(c)
	c.Steps = slices.Delete(c.Steps, step, step+1)
	source, found := makerOf(c, gone.In[input])
	if !found || source.IsTable() || source.IsView() != gone.IsView() {
		return nil
	}
	for i := range c.Steps {
		s := &c.Steps[i]
		if s.Stage == gone.Stage && !gone.IsView() {
			s.Stage = source.Stage
		}
		for j, in := range s.In {
			if in == gone.Name || in == gone.Side() {
				s.In[j] = gone.In[input]
			}
		}
	}
	return tidy(c)
}

func makerOf(c *reference.Case, name string) (reference.Step, bool) {
	for _, s := range c.Steps {
		if (s.IsTable() || s.IsView()) && s.Name == name || slices.Contains(s.Streams(), name) {
			return s, true
		}
	}
	return reference.Step{}, false
}

// tidy removes the steps that have lost an input, the tables that have lost their readers, and what is left of either.
func tidy(c *reference.Case) *reference.Case {
	exists := func(name string) bool {
		_, found := makerOf(c, name)
		return found
	}
	useless := func(s reference.Step) bool {
		orphan := slices.ContainsFunc(s.In, func(in string) bool { return !exists(in) })
		return orphan || s.IsTable() && len(c.Readers(s.Name)) == 0
	}
	for i := slices.IndexFunc(c.Steps, useless); i >= 0; i = slices.IndexFunc(c.Steps, useless) {
		c.Steps = slices.Delete(c.Steps, i, i+1)
	}
	if len(c.Steps) == 0 || slices.ContainsFunc(c.Steps, func(s reference.Step) bool { return !fits(c, s) }) {
		return nil
	}
	if c.Release != nil {
		maps.DeleteFunc(c.Release.Grace, func(step string, _ int64) bool { return !exists(step) })
	}
	if c.Rescale != nil {
		c.Rescale.Stateful = statefulInputs(c)
	}
	return withoutInput(c, func(i int) bool { return !exists(c.Input[i].Topic) })
}

// fits reports whether a step can be built on its inputs.
func fits(c *reference.Case, s reference.Step) bool {
	if len(s.In) == 0 {
		return true
	}
	switch source, _ := makerOf(c, s.In[0]); {
	case s.Kind == reference.Rekey, s.Kind == reference.ViewLookup:
		return source.Stage < s.Stage
	case s.ReadsViews():
		return !slices.ContainsFunc(s.In, func(in string) bool {
			view, _ := makerOf(c, in)
			return view.Stage > s.Stage
		})
	case s.IsTable():
		return source.Kind == reference.From || source.Kind == reference.Rekey && !source.Bare
	}
	return len(s.In) == 1 || s.In[0] != s.In[1]
}
