package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Index counts how many rows of one group have each part, for one column, in the order of the parts.
type Index struct {
	table   *graph.Table
	group   []byte
	column  int32
	removes bool // rows may leave the group
}

// scope is what the index's keys start with.
func (x Index) scope() []byte { return kbin.AppendVarint(under(x.group), x.column) }

// count changes a part's count, and returns it.
func (x Index) count(c *task.Call, part []byte, by int64) int64 {
	key := append(x.scope(), part...)
	stored, _ := c.Get(x.table, key)
	n := ReadCount(stored) + by
	if n == 0 {
		c.Delete(x.table, key)
	} else {
		c.Put(x.table, key, binary.AppendVarint(nil, n))
	}
	return n
}

// ReadCount reads the state of [CountDistinct].
func ReadCount(state []byte) int64 {
	n, _ := binary.Varint(state)
	return n
}

// CountDistinct is the [Column] of how many different parts there are.
func CountDistinct(c *task.Call, index Index, state, part []byte, by int64) []byte {
	now := index.count(c, part, by)
	if comesOrGoes := now == 0 || now == by; comesOrGoes {
		return binary.AppendVarint(nil, ReadCount(state)+by)
	}
	return state
}

// Least returns the [Column] of the n least parts. Those are its state, and the index is read only when one leaves.
func Least(n int) Column {
	return func(c *task.Call, index Index, state, part []byte, by int64) []byte {
		if index.removes {
			index.count(c, part, by)
		}
		var space [16][]byte
		least := AppendLeast(space[:0], state)
		at, listed := slices.BinarySearchFunc(least, part, bytes.Compare)
		switch {
		case by > 0 && at < n:
			least = slices.Insert(least, at, part)[:min(len(least)+1, n)]
		case by < 0 && listed:
			wasFull, last := len(least) == n, least[len(least)-1]
			if least = slices.Delete(least, at, at+1); wasFull {
				least = index.appendNext(c, least, last)
			}
		default:
			return state
		}
		return packParts(c, least...)
	}
}

// appendNext adds the least part that is not listed yet. That is not before from.
func (x Index) appendNext(c *task.Call, least [][]byte, from []byte) [][]byte {
	scope := x.scope()
	c.Scan(x.table, slices.Concat(scope, from), after(scope), func(key, stored []byte) bool {
		part := key[len(scope):]
		firstEqual, _ := slices.BinarySearchFunc(least, part, bytes.Compare)
		allListed := ReadCount(stored) <= int64(len(least)-firstEqual)
		if !allListed {
			least = append(least, bytes.Clone(part))
		}
		return allListed
	})
	return least
}

// AppendLeast appends the parts in a state of [Least].
func AppendLeast(least [][]byte, state []byte) [][]byte {
	for r := (kbin.Reader{Src: state}); len(r.Src) > 0 && r.Ok(); {
		least = append(least, r.VarintBytes())
	}
	return least
}

// Invert flips every bit, in place. That reverses the order of encodings of which none starts with another.
func Invert(encoded []byte) []byte {
	rest := encoded
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.NativeEndian.PutUint64(rest, ^binary.NativeEndian.Uint64(rest))
	}
	for i, b := range rest {
		rest[i] = ^b
	}
	return encoded
}
