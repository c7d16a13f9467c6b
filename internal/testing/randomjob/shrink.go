package randomjob

import (
	"iter"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
)

// Shrink returns the smallest case that it can find whose answer is determined, and for which fails is still true.
func Shrink(c *reference.Case, fails func(*reference.Case) bool) *reference.Case {
	for shrunk := true; shrunk; {
		shrunk = false
		for _, smaller := range []func(*reference.Case) iter.Seq[*reference.Case]{fewerSteps, fewerRecords, fewerPartitions, plainerSteps} {
			for next := firstFailing(smaller(c), fails); next != nil; next = firstFailing(smaller(c), fails) {
				c, shrunk = next, true
			}
		}
	}
	return c
}

func firstFailing(cases iter.Seq[*reference.Case], fails func(*reference.Case) bool) *reference.Case {
	for c := range cases {
		if c == nil {
			continue
		}
		if _, err := reference.Solve(c); err == nil && fails(c) {
			return c
		}
	}
	return nil
}

func fewerSteps(c *reference.Case) iter.Seq[*reference.Case] {
	return func(yield func(*reference.Case) bool) {
		if c.Release != nil && !yield(withoutRelease(c)) {
			return
		}
		for i := range c.Steps {
			if !yield(cut(c, i)) || !yield(bypass(c, i, 0)) || !yield(bypass(c, i, 1)) {
				return
			}
		}
	}
}

func fewerRecords(c *reference.Case) iter.Seq[*reference.Case] {
	return func(yield func(*reference.Case) bool) {
		for size := (len(c.Input) + 1) / 2; size > 0; size /= 2 {
			for from := 0; from < len(c.Input); from += size {
				if !yield(withoutInput(c, func(i int) bool { return from <= i && i < from+size })) {
					return
				}
			}
		}
	}
}

func fewerPartitions(c *reference.Case) iter.Seq[*reference.Case] {
	return func(yield func(*reference.Case) bool) {
		for partitions := 1; partitions < c.Partitions && c.Rescale == nil; partitions++ {
			fewer := clone(c)
			fewer.Partitions = partitions
			for i, r := range fewer.Input {
				fewer.Input[i].Partition = reference.PartitionOf(r.Key, partitions)
			}
			if !yield(fewer) {
				return
			}
		}
	}
}

// plainerSteps clears one setting at a time.
func plainerSteps(c *reference.Case) iter.Seq[*reference.Case] {
	return func(yield func(*reference.Case) bool) {
		for i, s := range c.Steps {
			try := func(set bool, change func(*reference.Step)) bool {
				if !set {
					return true
				}
				plainer := clone(c)
				change(&plainer.Steps[i])
				return yield(tidy(plainer))
			}
			more := try(s.Disorder > 0, func(s *reference.Step) { s.Disorder = 0 }) &&
				try(s.Grace > 0, func(s *reference.Step) { s.Grace = 0 }) &&
				try(s.Correct > 0, func(s *reference.Step) { s.Correct = 0 }) &&
				try(s.Short != 0, func(s *reference.Step) { s.Short = 0 }) &&
				try(s.EveryUpdate, func(s *reference.Step) { s.EveryUpdate = false }) &&
				try(s.KeepLate, func(s *reference.Step) { s.KeepLate = false }) &&
				try(s.Retries, func(s *reference.Step) { s.Retries = false }) &&
				try(s.Rejects, func(s *reference.Step) { s.Rejects = false }) &&
				try(s.Plain, func(s *reference.Step) { s.Plain = false }) &&
				try(s.Bare, func(s *reference.Step) { s.Bare = false })
			if !more {
				return
			}
		}
	}
}
