package operator

import (
	"bytes"
	"context"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// version is how a lookup stores one value: the time from which it holds, a byte that is 1 unless it is a deletion,
// and the value.
type version []byte

// newVersion is valid until the call ends.
func newVersion(c *task.Call, at int64, value []byte) version {
	v := append(task.AppendTime(c.Room(task.TimeSize+1+len(value)), at), 0)
	if value != nil {
		v[task.TimeSize] = 1
	}
	return append(v, value...)
}

func (v version) start() int64  { return task.ReadTime(v) }
func (v version) deleted() bool { return v[task.TimeSize] == 0 }
func (v version) value() []byte { return v[task.TimeSize+1:] }

// Versions stores a lookup that answers as of a time. A version that was replaced is kept, under the time of its end, until the horizon
// has passed that.
type Versions struct {
	Table   *graph.Table // the latest version of each key
	earlier *graph.Table
	sweep   *graph.Queue
	Horizon *graph.Horizon
	// ByTime orders a key's updates by their times. Behind a re-key they come from several partitions, in an order
	// that differs from run to run. A deletion then stays, since an older update may still come.
	// Otherwise the topic's order decides, as it does for compaction.
	ByTime bool
}

// NewVersions declares the lookup's tables.
func NewVersions(job *graph.Builder, stage *graph.Stage, name string) *Versions {
	v := &Versions{Table: job.Table(stage, name, "", "lookup"), earlier: job.Table(stage, name, "earlier", "versions").KeyCounted()}
	v.sweep = job.Queue(graph.Queue{Table: job.Table(stage, name, "sweep", graph.QueueShape), Code: task.NewFire(v.sweeper)})
	v.Horizon = job.Horizon(stage, graph.Horizon{Name: name, History: true})
	job.Last(func() { v.Horizon.Trails, v.sweep.Delay = stage.MaxTrail, stage.MaxTrail+v.Horizon.Slack })
	return v
}

// Set gives a key a value from the call's time on. A nil value is a deletion.
func (v *Versions) Set(c *task.Call, key, value []byte) {
	at := c.Time()
	stored, replaces := c.Get(v.Table, key)
	if old := version(stored); replaces {
		if at < old.start() && v.ByTime {
			v.insertEarlier(c, key, newVersion(c, at, value), old.start())
			return
		}
		at = max(at, old.start())
		if at > old.start() {
			v.keep(c, key, old, at)
		}
	}
	if value == nil && !v.ByTime {
		c.Enqueue(v.sweep, at, key, nil)
	}
	c.Put(v.Table, key, newVersion(c, at, value))
}

// keep stores a version that holds until end.
func (v *Versions) keep(c *task.Call, key []byte, old version, end int64) {
	c.Put(v.earlier, byKeyAndTime(key, end), old)
	c.Enqueue(v.sweep, end, key, nil)
}

// insertEarlier puts a version into its place before the latest, which starts at the given time.
func (v *Versions) insertEarlier(c *task.Call, key []byte, added version, latestStart int64) {
	next, end := v.firstEndingAfter(c, key, added.start())
	switch {
	case next == nil:
		end = latestStart
	case next.start() > added.start():
		end = next.start()
	case next.start() < added.start():
		v.keep(c, key, next, added.start())
	}
	v.keep(c, key, added, end)
}

// firstEndingAfter returns the key's oldest replaced version that ends after the given time, or nil.
func (v *Versions) firstEndingAfter(c *task.Call, key []byte, at int64) (found version, end int64) {
	c.Scan(v.earlier, byKeyAndTime(key, at+1), byKeyAndTime(key, task.Forever), func(place, stored []byte) bool {
		found, end = bytes.Clone(stored), timeAtEnd(place)
		return false
	})
	return found, end
}

// Get answers for the time of the record at hand. Behind the horizon it answers only with what no run can have swept
// away, so that the answer does not depend on how far the sweeping has come.
func (v *Versions) Get(c *task.Call, key []byte) (value []byte, found, late bool) {
	at := c.Time()
	if c.Untimed() {
		at = task.Forever // The call runs now, and sees the table as it is.
	}
	stored, found := c.Get(v.Table, key)
	current, end := version(stored), task.Forever
	if found && current.start() > at {
		current, end = v.firstEndingAfter(c, key, at)
	}
	found = found && current != nil && current.start() <= at && !current.deleted()
	horizon := c.Horizon(v.Horizon)
	mayBeSwept := !found || end <= horizon && end != task.Forever
	if at < horizon && mayBeSwept {
		return nil, false, true
	}
	if !found {
		return nil, false, false
	}
	return current.value(), true, false
}

func (v *Versions) sweeper(c *task.Call) task.Fire {
	return func(_ context.Context, at int64, key, _ []byte, _ bool) error {
		c.Delete(v.earlier, byKeyAndTime(key, at))
		if v.ByTime {
			return nil
		}
		if stored, found := c.Get(v.Table, key); found && version(stored).start() == at && version(stored).deleted() {
			c.Delete(v.Table, key)
		}
		return nil
	}
}

// Latest stores a lookup that has only the newest value of each key.
type Latest struct {
	*graph.Table
	ByTime bool // as for [Versions]; a deletion then stays, since an older update may still come
}

// NewLatest declares the lookup's table.
func NewLatest(job *graph.Builder, stage *graph.Stage, name string, byTime bool) Latest {
	return Latest{job.Table(stage, name, "", "lookup of the latest"), byTime}
}

// Set gives a key a value. A nil value is a deletion.
func (l Latest) Set(c *task.Call, key, value []byte) {
	if l.ByTime {
		if stored, found := c.Get(l.Table, key); found && version(stored).start() > c.Time() {
			return
		}
	}
	if value == nil && !l.ByTime {
		c.Delete(l.Table, key)
	} else {
		c.Put(l.Table, key, newVersion(c, c.Time(), value))
	}
}

// Get returns a key's value.
func (l Latest) Get(c *task.Call, key []byte) ([]byte, bool) {
	stored, found := c.Get(l.Table, key)
	if !found || version(stored).deleted() {
		return nil, false
	}
	return version(stored).value(), true
}
