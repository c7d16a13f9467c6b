package worker

import (
	"context"
	"time"
)

// shared lets callers who want a recent value share the work of fetching it, one fetch at a time.
type shared[T any] struct {
	turn  chan struct{}
	value T
	began time.Time // of the last fetch that succeeded
}

func newShared[T any]() *shared[T] { return &shared[T]{turn: make(chan struct{}, 1)} }

// get returns the value of a fetch that began after the given time.
func (s *shared[T]) get(ctx context.Context, after time.Time, fetch func() (T, error)) (value T, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if s.began.After(after) {
		return s.value, nil
	}
	began := time.Now()
	if value, err = fetch(); err == nil {
		s.value, s.began = value, began
	}
	return value, err
}
