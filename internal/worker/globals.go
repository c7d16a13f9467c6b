package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/state"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// globalTable is the one table in a copy of a global table's partition.
const globalTable = "global"

// globals keeps a copy of every partition of the job's global tables.
type globals struct {
	*worker
	tables  []*global
	loading atomic.Int32
	loaded  chan struct{} // closed once every copy has reached the end that it found at the start
}

type global struct {
	topic topics.Info

	mu      sync.RWMutex
	copies  []*state.Copy
	cache   map[string][]byte // nil is absent
	bytes   int
	version uint64 // of the copies' contents
}

func newGlobals(w *worker) *globals {
	g := &globals{worker: w, loaded: make(chan struct{})}
	for _, spec := range w.plan.Globals {
		topic := w.layout.Load().Topics[spec.Topic]
		g.tables = append(g.tables, &global{topic: topic, copies: make([]*state.Copy, topic.Partitions), cache: map[string][]byte{}})
		g.loading.Add(topic.Partitions)
	}
	if len(g.tables) == 0 {
		close(g.loaded)
	}
	return g
}

func (g *globals) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, table := range g.tables {
		first := table.topic.Partitions
		group.Go(func() error {
			for started := int32(0); ; {
				for ; started < g.layout.Load().Topics[table.topic.Name].Partitions; started++ {
					partition := started
					group.Go(func() error { return g.keep(ctx, table, partition, partition < first) })
				}
				if !loop.Sleep(ctx, layoutEvery) {
					return nil
				}
			}
		})
	}
	return group.Wait()
}

func (g *globals) keep(ctx context.Context, table *global, partition int32, awaited bool) error {
	_, err := persist(ctx, g.trouble.about("cannot read a global table; retrying"), func() (none struct{}, err error) {
		f := &follower{
			worker: g.worker, topic: table.topic, source: g.sourceOf(table.topic, partition), table: globalTable,
			fetcher: g.standbys, turns: g.restoreTurns, watcher: unwatched{}, log: g.log,
		}
		defer f.close()
		if f.bounds, err = g.boundsOf(ctx, table.topic, partition); err != nil {
			return none, err
		}
		if err := f.catchUp(ctx); err != nil {
			return none, err
		}
		table.use(partition, f.copy)
		if awaited && g.loading.Add(-1) == 0 {
			close(g.loaded)
		}
		awaited = false
		return none, f.follow(ctx)
	})
	return err
}

type unwatched struct{}

func (unwatched) progressed(restoreProgress, int, bool) {}
func (unwatched) await(string)                          {}

func (t *global) use(partition int32, c *state.Copy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	copies := slices.Concat(t.copies, make([]*state.Copy, max(0, int(partition)+1-len(t.copies))))
	copies[partition] = c
	t.copies = copies
	t.forget()
}

func (t *global) forget() {
	clear(t.cache)
	t.bytes = 0
	t.version++
}

// changed drops what is cached of a table whose copy was written to.
func (g *globals) changed(topic string) {
	for _, t := range g.tables {
		if t.topic.Name == topic {
			t.mu.Lock()
			t.forget()
			t.mu.Unlock()
		}
	}
}

// holds reports whether lookups read from c.
func (g *globals) holds(c *state.Copy) bool {
	return slices.ContainsFunc(g.tables, func(t *global) bool {
		t.mu.RLock()
		defer t.mu.RUnlock()
		return slices.Contains(t.copies, c)
	})
}

// lookup implements [task.Env.Lookup].
func (g *globals) lookup(spec *task.Global, key []byte) (value []byte, found bool, err error) {
	t := g.tables[spec.Index]
	t.mu.RLock()
	value, cached := t.cache[string(key)]
	copies, version := t.copies, t.version
	t.mu.RUnlock()
	if cached {
		return value, value != nil, nil
	}
	// The key's own partition comes first. The others are for a topic that was partitioned in another way.
	var hash task.Partitioner
	first := int(hash.Partition(key, int32(len(copies))))
	for i := 0; i < len(copies) && !found; i++ {
		if c := copies[(first+i)%len(copies)]; c != nil {
			if value, found, err = c.Get([]byte{}, globalTable, key); err != nil {
				return nil, false, err
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.version == version {
		if t.bytes += len(key) + len(value) + 80; t.bytes > g.budget.globals/len(g.tables) {
			t.forget()
		}
		t.cache[string(key)] = value
	}
	return value, found, nil
}
