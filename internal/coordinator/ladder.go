package coordinator

import "github.com/google/btree"

// ladder keeps members in order of their load, so that the lightest and the heaviest are found without a scan.
type ladder struct {
	load  []int
	rungs *btree.BTreeG[rung]
}

type rung struct{ load, member int }

// newLadder orders the members for which include is true. The others have a load too, but are never found.
func newLadder(load []int, include func(member int) bool) *ladder {
	l := emptyLadder(load)
	for member := range load {
		if include(member) {
			l.include(member)
		}
	}
	return l
}

func emptyLadder(load []int) *ladder {
	return &ladder{load, btree.NewG(8, func(a, b rung) bool {
		return a.load < b.load || a.load == b.load && a.member < b.member
	})}
}

func (l *ladder) include(member int) { l.rungs.ReplaceOrInsert(rung{l.load[member], member}) }

func (l *ladder) add(member, delta int) {
	_, included := l.rungs.Delete(rung{l.load[member], member})
	l.load[member] += delta
	if included {
		l.include(member)
	}
}

// lightest returns the least loaded member that suits, or nobody.
func (l *ladder) lightest(suits func(member int) bool) int {
	found := nobody
	l.rungs.Ascend(func(r rung) bool {
		if suits(r.member) {
			found = r.member
		}
		return found == nobody
	})
	return found
}

// heaviest returns the most loaded member that suits and has at least the given load, or nobody.
func (l *ladder) heaviest(least int, suits func(member int) bool) int {
	found := nobody
	l.rungs.Descend(func(r rung) bool {
		if r.load >= least && suits(r.member) {
			found = r.member
		}
		return found == nobody && r.load >= least
	})
	return found
}
