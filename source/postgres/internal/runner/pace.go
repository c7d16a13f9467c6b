package runner

import (
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// wholeShare divides --memory into the size up to which a database transaction is not split. One batch is built
	// while another is sent, and the producer compresses a copy of that.
	wholeShare = 8
	mostWhole  = 32 << 20
	leastWhole = 16 << 10
	// mostFull holds some thousands of rows, about as many as PostgreSQL decodes during a commit. More would only cost memory.
	mostFull = 2 << 20
	// allowedTimeouts is how many commits in a row may time out before their size is blamed.
	allowedTimeouts = 2
)

// pace sizes batches. It outlasts a failed attempt, so that a retry can make progress on brokers that are too slow.
type pace struct {
	most     int64
	whole    atomic.Int64
	timeouts int
}

func newPace(memory int64) *pace {
	p := &pace{most: min(memory/wholeShare, mostWhole)}
	p.whole.Store(p.most)
	return p
}

// splitAt is the size at which a database transaction is split.
func (p *pace) splitAt() int { return int(p.whole.Load()) }

// fullAt is the size at which a batch takes no further transaction or row.
func (p *pace) fullAt() int { return min(p.splitAt()/4, mostFull) }

// note takes the outcome of a commit that had records, and reports whether the sizes have shrunk.
func (p *pace) note(outcome txn.Outcome, bytes int, took time.Duration) (shrunk bool) {
	whole := p.whole.Load()
	switch {
	case outcome == txn.Committed:
		p.timeouts = 0
		if bytes >= p.fullAt() && took < txn.Timeout/20 { // So a batch of eight times the size would still be in time.
			p.whole.Store(min(2*whole, p.most))
		}
	case took >= txn.Timeout/2:
		if p.timeouts++; p.timeouts > allowedTimeouts {
			p.whole.Store(max(whole/4, leastWhole))
		}
	}
	return p.whole.Load() < whole
}
