package task

import (
	"bytes"
	"slices"

	"github.com/lockstep-streams/lockstep/state"
)

// When state outgrows the cache, most of a record's cost is one read from disk. Input is queued long before it is
// handled, so those reads can be made early and together. The task learns from its misses which tables go by the
// record's key. A wrong guess costs time, and changes no result.

// So many calls must miss within so many offsets. Below that rate, looking at every key costs more than it saves.
const missesToReadAhead, missWindow = 16, 512

// keyPattern says that a table's keys are the records' own, after a prefix such as a window's end.
type keyPattern struct {
	table  *state.Table
	prefix []byte
}

// misses counts the calls of one input that have missed.
type misses struct {
	from    int64 // the offset from which they were counted
	count   int
	aheadTo int64 // the keys before this offset have been read ahead
}

func (c *Call) noteMiss(table *state.Table, key []byte) {
	prefix, byRecord := bytes.CutSuffix(key, c.sourceKey)
	if !byRecord || len(c.sourceKey) == 0 || c.firing != nil {
		return
	}
	i := slices.IndexFunc(c.missed, func(p keyPattern) bool { return p.table == table })
	if i < 0 {
		i, c.missed = len(c.missed), append(c.missed, keyPattern{table: table})
	}
	c.missed[i].prefix = append(c.missed[i].prefix[:0], prefix...)
	c.hasMissed = true
}

// readKeysAhead follows a call that has missed.
func (t *Task) readKeysAhead(in *input) error {
	c, m, at := &t.call, &in.misses, in.at.Offset
	if c.hasMissed = false; at < m.aheadTo {
		return nil
	}
	if at-m.from > missWindow {
		m.from, m.count = at, 0
	}
	if m.count++; m.count < missesToReadAhead {
		return nil
	}
	m.count, m.aheadTo = 0, Forever
	for _, pattern := range c.missed {
		reached, err := pattern.readAhead(in.feed)
		if m.aheadTo = min(m.aheadTo, reached); err != nil {
			return err
		}
	}
	c.missed = c.missed[:0]
	return nil
}

// readAhead returns the offset up to which it has come.
func (p keyPattern) readAhead(feed Feed) (reached int64, err error) {
	key := slices.Clone(p.prefix)
	err = p.table.ReadAhead(func(yield func([]byte) bool) {
		for r := range feed.Ahead {
			if reached, key = r.Offset+1, append(key[:len(p.prefix)], r.Key...); !yield(key) {
				return
			}
		}
	})
	return reached, err
}
