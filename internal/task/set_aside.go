package task

import (
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// A dead letter may be sent back long after its key has had a later update, and must not undo that in a view. So the
// view has a table that holds, for each key with a dead letter, the offset from which such letters still count. An
// update that is read in its turn deletes the entry. The empty key is there once any letter has been written, so that
// until then an update costs one read from memory.

func setAsideKey(key []byte) []byte { return append([]byte{1}, key...) }

// placeOf orders the records of one key. Those in a partition that it had before a rescale come first.
func (t *Task) placeOf(partition int32, offset int64) int64 {
	if partition != t.env.Partition {
		return offset + handedOverBase
	}
	return offset
}

// MovedSetAside returns the value of an entry in such a table when its key moves to another task.
func MovedSetAside(value []byte) []byte {
	if len(value) != TimeSize || ReadTime(value) < 0 {
		return value
	}
	return AppendTime(nil, ReadTime(value)+handedOverBase)
}

// noteSetAside is part of the call that dead-letters an input's head.
func (t *Task) noteSetAside(in *input) (err error) {
	key := in.message.Key
	if key == nil || len(in.SetAside) == 0 {
		return nil
	}
	if in.Keys.Speller != nil {
		if key, err = in.Keys.Speller.Canonical(nil, key); err != nil {
			key = in.message.Key
		}
	}
	return t.call.invoke(func() error {
		for _, table := range in.SetAside {
			if _, noted := t.call.Get(table, setAsideKey(key)); !noted {
				t.call.Put(table, nil, nil)
				t.call.Put(table, setAsideKey(key), AppendTime(nil, t.placeOf(in.message.Partition, in.message.Offset)))
			}
		}
		return nil
	})
}

// Superseded reports whether the record at hand was redriven, and a view has taken a later one for its key meanwhile.
// The view calls it with its own table for every record.
func (c *Call) Superseded(table *graph.Table, key []byte) bool {
	if _, used := c.Get(table, nil); !used {
		return c.redriven
	}
	place := c.task.placeOf(c.sourcePartition, c.sourceOffset)
	// A key that did not decode at the time was noted as its producer had spelled it.
	for _, noted := range [][]byte{setAsideKey(key), setAsideKey(c.sourceKey)} {
		from, found := c.Get(table, noted)
		switch {
		case !found:
		case !c.redriven:
			c.Delete(table, noted)
		case place >= ReadTime(from):
			c.Put(table, noted, AppendTime(nil, place))
			return false
		}
	}
	return c.redriven
}
