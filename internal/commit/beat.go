package commit

import (
	"sync"
	"time"
)

// Beat says when commits begin.
type Beat struct {
	Interval time.Duration // between the starts of two commits

	mu      sync.Mutex
	last    time.Time
	overran bool // the last commit that has ended took up its interval
}

// due is the earliest time for the next commit.
func (b *Beat) due() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last.Add(b.Interval)
}

func (b *Beat) begin(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = now
}

func (b *Beat) end(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.overran = now.Sub(b.last) > b.Interval
}

// After returns when the first commit after a time is expected. It is zero if that time is not within the next two
// intervals, or if commits follow each other as they can.
func (b *Beat) After(t time.Time) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, at := range [...]time.Time{b.last.Add(b.Interval), b.last.Add(2 * b.Interval)} {
		if at.After(t) && !b.overran {
			return at
		}
	}
	return time.Time{}
}
