package worker

import (
	"context"
	"time"
)

const (
	// turnLength is how long a task with a backlog runs before it lets the next one.
	turnLength = 150 * time.Millisecond
	// turnPatience bounds the wait for a turn, whose holder may be blocked in its handler.
	turnPatience = time.Second
	// slowStride is the time for [yieldEvery] steps from which a task is taken to wait on something, or to gain nothing.
	slowStride = 20 * time.Millisecond
)

// turn has quick tasks with a backlog run one for each core, in long spells, instead of all at once. A commit then
// holds many records of a few tasks: their keys stay in the processor's cache, and a key that is written several
// times costs one changelog record. A task that keeps up, or whose handler is slow, takes no turns.
type turn struct {
	tokens chan struct{}
	held   bool      // it has a token
	until  time.Time // zero outside a turn
	looked time.Time
}

// renew is called every [yieldEvery] steps, and may wait.
func (t *turn) renew(ctx context.Context, behind bool) {
	now := time.Now()
	wanted := behind && now.Sub(t.looked) < slowStride
	if t.looked = now; wanted && now.Before(t.until) {
		return
	}
	if t.end(); !wanted {
		return
	}
	select {
	case t.tokens <- struct{}{}:
		t.held = true
	case <-time.After(turnPatience):
	case <-ctx.Done():
	}
	t.excuse()
	t.until = t.looked.Add(turnLength)
}

// excuse keeps a pause that was not the handler's from counting as slowness.
func (t *turn) excuse() { t.looked = time.Now() }

func (t *turn) end() {
	if t.held {
		<-t.tokens
	}
	t.held, t.until = false, time.Time{}
}
