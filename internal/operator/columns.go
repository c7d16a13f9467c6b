package operator

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Index counts how many rows of one group have each part, for one column, in the order of the parts.
type Index struct {
	table   *graph.Table
	scope   []byte
	removes bool // rows may leave the group
}

// count changes a part's count, and returns it.
func (x Index) count(c *task.Call, part []byte, by int64) int64 {
	key := slices.Concat(x.scope, part)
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
		least := ReadLeast(state)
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
		return appendParts(nil, least...)
	}
}

// appendNext adds the least part that is not listed yet. That is not before from.
func (x Index) appendNext(c *task.Call, least [][]byte, from []byte) [][]byte {
	c.Scan(x.table, slices.Concat(x.scope, from), after(x.scope), func(key, stored []byte) bool {
		part := key[len(x.scope):]
		firstEqual, _ := slices.BinarySearchFunc(least, part, bytes.Compare)
		allListed := ReadCount(stored) <= int64(len(least)-firstEqual)
		if !allListed {
			least = append(least, bytes.Clone(part))
		}
		return allListed
	})
	return least
}

// ReadLeast reads the state of [Least].
func ReadLeast(state []byte) (least [][]byte) {
	for r := (kbin.Reader{Src: state}); len(r.Src) > 0 && r.Ok(); {
		least = append(least, r.VarintBytes())
	}
	return least
}

// Inverted flips every bit. That reverses the order of encodings of which none starts with another.
func Inverted(encoded []byte) []byte {
	inverted := append([]byte{}, encoded...)
	rest := inverted
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.NativeEndian.PutUint64(rest, ^binary.NativeEndian.Uint64(rest))
	}
	for i, b := range rest {
		rest[i] = ^b
	}
	return inverted
}

// sumBits holds any sum of 2^64 floats exactly, so a part that is removed leaves no trace, and order does not matter.
const sumBits = 1024 + 1074 + 64

// SumIntegers is the [Column] of parts that are an int64 in 8 bytes.
func SumIntegers(c *task.Call, _ Index, state, part []byte, by int64) []byte {
	return addTo(c, state, new(big.Float).SetInt64(int64(binary.BigEndian.Uint64(part))), by)
}

// SumFloats is the [Column] of parts that are a finite float64 in 8 bytes.
func SumFloats(c *task.Call, _ Index, state, part []byte, by int64) []byte {
	return addTo(c, state, big.NewFloat(math.Float64frombits(binary.BigEndian.Uint64(part))), by)
}

func addTo(c *task.Call, state []byte, amount *big.Float, by int64) []byte {
	if by < 0 {
		amount.Neg(amount)
	}
	sum := ReadSum(c, state)
	state, err := sum.Add(sum, amount).GobEncode()
	if err != nil {
		c.Fail(err)
	}
	return state
}

// ReadSum reads the state of a sum.
func ReadSum(c *task.Call, state []byte) *big.Float {
	sum := new(big.Float)
	if sum.GobDecode(state) != nil {
		c.Fail(errFormat("a sum"))
	}
	return sum.SetPrec(sumBits)
}
