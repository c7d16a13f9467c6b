package wire

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
)

// maxKept is how many schemas a codec keeps. Past it, it forgets all and asks again.
const maxKept = 1000

// memo keeps the registry's answers. Callers that need the same one share a request, and one that is kept never
// waits for another that is not.
type memo[V any] struct {
	kept    sync.Map
	count   atomic.Int32
	flights singleflight.Group
}

func (m *memo[V]) get(id int, ask func(context.Context) (V, error)) (V, error) {
	if v, found := m.kept.Load(id); found {
		return v.(V), nil
	}
	v, err, _ := m.flights.Do(strconv.Itoa(id), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		v, err := ask(ctx)
		if err == nil {
			if m.count.Add(1)%maxKept == 0 {
				m.kept.Clear()
			}
			m.kept.Store(id, v)
		}
		return v, err
	})
	return v.(V), err
}
