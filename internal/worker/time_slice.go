package worker

import (
	"context"
	"time"
)

const (
	// sliceLength is how long a task with a backlog runs before it lets the next one.
	sliceLength = 150 * time.Millisecond
	// sendersSlice is that for a task that re-keys its records. If one partition ran far ahead of the others, the next
	// stage would have to keep all that waits for those: open windows, and one side of a join.
	sendersSlice = 10 * time.Millisecond
	// slicePatience bounds the wait for a slice, whose holder may be blocked in its handler.
	slicePatience = time.Second
	// slowStride is the time for [yieldEvery] steps from which a task is taken to wait on something, or to gain nothing.
	slowStride = 20 * time.Millisecond
)

// timeSlice has quick tasks with a backlog run one for each core, in long spells, instead of all at once. A commit then
// holds many records of a few tasks: their keys stay in the processor's cache, and a key that is written several
// times costs one changelog record. A task that keeps up, or whose handler is slow, takes no slices.
type timeSlice struct {
	cores  chan struct{}
	sends  bool      // the task has a re-key
	held   bool      // it has a core
	until  time.Time // zero outside a slice
	looked time.Time
}

// renew is called every [yieldEvery] steps, and may wait.
func (t *timeSlice) renew(ctx context.Context, behind bool) {
	now := time.Now()
	wanted := behind && now.Sub(t.looked) < slowStride
	t.looked = now
	if wanted && now.Before(t.until) {
		return
	}
	t.end()
	if !wanted {
		return
	}
	select {
	case t.cores <- struct{}{}:
		t.held = true
	case <-time.After(slicePatience):
	case <-ctx.Done():
	}
	t.resetTimer()
	if t.until = t.looked.Add(sliceLength); t.sends {
		t.until = t.looked.Add(sendersSlice)
	}
}

// resetTimer keeps a pause that was not the handler's from counting as slowness.
func (t *timeSlice) resetTimer() { t.looked = time.Now() }

func (t *timeSlice) end() {
	if t.held {
		<-t.cores
	}
	t.held, t.until = false, time.Time{}
}
