package operator

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// These are the layouts by which a person reads and changes state while no task runs: see [graph.Layout].

var errShortEntry = errFormat("a stored entry is cut short")

// queued is the write that puts a key into a queue, or takes it out.
func queued(q *graph.Queue, at int64, key []byte, in bool) graph.Write {
	w := graph.Write{Table: q.Table, Key: append(task.AppendTime(nil, at), key...)}
	if in {
		w.Value = []byte{}
	}
	return w
}

// PlainLayout is that of a table which stores values as they are.
type PlainLayout struct{ Table *graph.Table }

// Open implements [graph.Layout].
func (PlainLayout) Open(key, stored []byte, _ graph.Moment) (graph.Entry, bool, error) {
	return graph.Entry{Key: key, Value: stored}, true, nil
}

// Put implements [graph.Editor].
func (l PlainLayout) Put(e graph.Entry, _ []byte, _ graph.Moment) ([]graph.Write, error) {
	return []graph.Write{{Table: l.Table, Key: e.Key, Value: e.Value}}, nil
}

// Delete implements [graph.Editor].
func (l PlainLayout) Delete(key, _ []byte) []graph.Write {
	return []graph.Write{{Table: l.Table, Key: key}}
}

// Layout is that of the table whose entries expire.
func (e *Expiry) Layout() graph.Editor { return expiryLayout{PlainLayout{e.table}, e} }

type expiryLayout struct {
	PlainLayout
	expiry *Expiry
}

// now is the time on the clock by which entries expire.
func (l expiryLayout) now(at graph.Moment) int64 {
	if l.expiry.clock == WallClock {
		return at.Now.UnixMilli()
	}
	if l.expiry.Horizon == l.Table.Stage.Handlers {
		return task.HandlersTime(at.Last)
	}
	if passed, known := at.Last.Passed[l.expiry.Horizon.Name]; known {
		return passed
	}
	return task.Never
}

func (l expiryLayout) Open(key, stored []byte, at graph.Moment) (graph.Entry, bool, error) {
	if len(stored) < task.TimeSize {
		return graph.Entry{}, false, errShortEntry
	}
	expires := task.ReadTime(stored)
	e := graph.Entry{Key: key, Value: stored[task.TimeSize:], Expires: time.UnixMilli(min(expires, EndOfTime)).UTC()}
	return e, expires > l.now(at), nil
}

func (l expiryLayout) Put(e graph.Entry, old []byte, at graph.Moment) ([]graph.Write, error) {
	oldExpires := task.Never
	if old != nil {
		oldExpires = task.ReadTime(old)
	}
	var expires int64
	switch now := l.now(at); {
	case !e.Expires.IsZero():
		expires = e.Expires.UnixMilli()
	case now == task.Never:
		return nil, errors.New(`its task has no event time yet, from which the TTL would count: load it from a line with "expires"`)
	default:
		expires = max(min(now, EndOfTime)+l.expiry.ttl, oldExpires)
	}
	writes := []graph.Write{{Table: l.Table, Key: e.Key, Value: append(task.AppendTime(nil, expires), e.Value...)}}
	// A key that is stored is queued for its old time, or an earlier one.
	if old == nil || expires < oldExpires {
		writes = append(writes, queued(l.expiry.Queue, expires, e.Key, true))
	}
	return writes, nil
}

// Layout is that of the timers. An entry's value is the time at which it is due.
func (t *Timers) Layout() graph.Editor { return timersLayout{t} }

type timersLayout struct{ timers *Timers }

func (timersLayout) Open(key, stored []byte, _ graph.Moment) (graph.Entry, bool, error) {
	if len(stored) < task.TimeSize {
		return graph.Entry{}, false, errShortEntry
	}
	return graph.Entry{Key: key, Value: stored[:task.TimeSize]}, true, nil
}

func (l timersLayout) Put(e graph.Entry, old []byte, _ graph.Moment) ([]graph.Write, error) {
	writes := []graph.Write{{Table: l.timers.ByKey, Key: e.Key, Value: e.Value}}
	if old != nil {
		writes = append(writes, queued(l.timers.Queue, readSetting(old).queued, e.Key, false))
	}
	return append(writes, queued(l.timers.Queue, task.ReadTime(e.Value), e.Key, true)), nil
}

func (l timersLayout) Delete(key, old []byte) []graph.Write {
	return []graph.Write{{Table: l.timers.ByKey, Key: key}, queued(l.timers.Queue, readSetting(old).queued, key, false)}
}

// VersionLayout is that of [Rows], of [Latest], and of the newest of [Versions].
type VersionLayout struct{}

// Open implements [graph.Layout].
func (VersionLayout) Open(key, stored []byte, _ graph.Moment) (graph.Entry, bool, error) {
	if len(stored) <= task.TimeSize {
		return graph.Entry{}, false, errShortEntry
	}
	value, live := RowValue(stored)
	return graph.Entry{Key: key, Value: value}, live, nil
}

// WindowLayout is that of [Windows]. It returns the bounds of the window with the given last millisecond.
type WindowLayout func(last int64) (start, end time.Time)

// Open implements [graph.Layout].
func (bounds WindowLayout) Open(key, stored []byte, _ graph.Moment) (graph.Entry, bool, error) {
	if len(key) < task.TimeSize {
		return graph.Entry{}, false, errShortEntry
	}
	start, end := bounds(task.ReadTime(key))
	return graph.Entry{Key: key[task.TimeSize:], Value: stored, Start: start, End: end}, true, nil
}

// RequestLayout is that of an effect's requests.
type RequestLayout struct{}

// Open implements [graph.Layout].
func (RequestLayout) Open(key, stored []byte, _ graph.Moment) (graph.Entry, bool, error) {
	_, lengthSize := binary.Uvarint(key)
	if lengthSize <= 0 || len(key) < lengthSize+task.TimeSize {
		return graph.Entry{}, false, errShortEntry
	}
	request, err := task.ParseRequest(stored)
	return graph.Entry{Key: slices.Clip(key[lengthSize : len(key)-task.TimeSize]), Value: request.Value, ID: request.ID.String()}, true, err
}
