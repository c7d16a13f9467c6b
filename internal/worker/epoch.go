package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lockstep-streams/lockstep/internal/loop"
)

// epoch is the tasks that commit through one producer. They end with it.
type epoch struct {
	ctx    context.Context
	cancel context.CancelFunc
	dead   chan struct{} // closed once nothing more of the epoch will be committed or saved
	wake   chan struct{} // wakes the committer

	unsealed atomic.Int64 // bytes of finished work that the committer has not taken
	limit    atomic.Int64

	mu    sync.Mutex
	tasks []*active
	room  chan struct{} // closed, and replaced, at each seal
}

func newEpoch(ctx context.Context, limit int) *epoch {
	e := &epoch{dead: make(chan struct{}), wake: make(chan struct{}, 1), room: make(chan struct{})}
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.limit.Store(int64(limit))
	return e
}

func (e *epoch) add(a *active) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tasks = append(slices.Clip(e.tasks), a)
	loop.Signal(e.wake)
}

func (e *epoch) remove(a *active) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tasks = slices.DeleteFunc(slices.Clone(e.tasks), func(other *active) bool { return other == a })
}

// snapshot returns the tasks. The slice is never changed.
func (e *epoch) snapshot() []*active {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tasks
}

// retire waits until a halted task's finished work is committed and saved, or is known never to be.
func (e *epoch) retire(a *active) {
	a.leaving.Store(true)
	loop.Signal(e.wake)
	select {
	case <-a.retired:
	case <-e.dead:
	}
}

func (e *epoch) full() bool { return e.unsealed.Load() >= e.limit.Load() }

func (e *epoch) awaitRoom(r *role) {
	e.mu.Lock()
	room := e.room
	e.mu.Unlock()
	if e.full() {
		r.await("its finished work to commit")
		select {
		case <-room:
		case <-r.ctx.Done():
		}
		r.await("")
	}
}

func (e *epoch) makeRoom(bytes int) {
	e.unsealed.Add(-int64(bytes))
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.room)
	e.room = make(chan struct{})
}
