package commit

import (
	"sync"
	"time"
)

// Beat says when commits will begin, for as long as each is over before the next is due. The zero value is ready.
type Beat struct {
	mu       sync.Mutex
	last     time.Time
	interval time.Duration
	overran  bool // the last commit that has ended took up its interval
}

func (b *Beat) begin(now time.Time, interval time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last, b.interval = now, interval
}

func (b *Beat) end(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.overran = now.Sub(b.last) > b.interval
}

// After returns when the first commit after a time is expected. It is zero if that time is not within the next two
// intervals, or if commits follow each other as they can.
func (b *Beat) After(t time.Time) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, at := range [...]time.Time{b.last.Add(b.interval), b.last.Add(2 * b.interval)} {
		if at.After(t) && !b.overran {
			return at
		}
	}
	return time.Time{}
}
