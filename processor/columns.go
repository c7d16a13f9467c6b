package processor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/operator"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/internal/stored"
)

// maxTop is the most rows that [Top] gives. They are stored together.
const maxTop = 1000

// Column is something that is known of each group, whichever rows come and go.
type Column[T any] struct {
	of   *grouping
	read func(Group) T
}

// Of returns the column's value in a group.
func (c Column[T]) Of(g Group) (value T) {
	if c.of != g.of {
		g.tx.call.Fail(failure.Refuse("the Select of %q reads a column of other groups", g.of.name))
		return value
	}
	return c.read(g)
}

// addColumn declares a column. Its kind is stored, and says what its state means.
func addColumn[G, K, V, T any](g *Groups[G, K, V], kind string, part func(*Tx, K, V) []byte, state operator.Column, read func(tx *Tx, state []byte) T) Column[T] {
	if g.selected {
		g.job.Refuse(fmt.Errorf("a column of %q is declared after its Select", g.name))
	}
	index := len(g.columns)
	g.shares, g.columns, g.kinds = append(g.shares, part), append(g.columns, state), append(g.kinds, kind)
	return Column[T]{&g.grouping, func(group Group) T { return read(group.tx, group.totals.States[index]) }}
}

// recordPart records a type that the next column stores, and returns the codec to store it with.
func recordPart[T any](g *grouping, what string, c codec.Codec[T]) codec.Codec[T] {
	return stored.Add(g.types, "column-"+strconv.Itoa(len(g.columns)+1)+"-"+what, c)
}

// Count is the number of a group's rows.
func Count[G, K, V any](g *Groups[G, K, V]) Column[int64] {
	g.counted = true
	return Column[int64]{&g.grouping, func(group Group) int64 { return group.totals.Rows }}
}

// Sum adds up an amount. It is exact: a sum of floats is rounded once, when it is read, so it depends neither on their
// order nor on rows that have gone. NaN and infinity make a row bad, and a sum that does not fit N stops the job.
func Sum[G, K, V any, N ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~float32 | ~float64](g *Groups[G, K, V], amount func(V) N) Column[N] {
	tooLarge := func(tx *Tx, sum string) {
		tx.call.Fail(fmt.Errorf("a sum in %s has reached %s, which does not fit %s", g.name, sum, reflect.TypeFor[N]()))
	}
	if isInteger := N(1)/2 == 0; isInteger {
		part := func(tx *Tx, _ K, row V) []byte {
			return binary.BigEndian.AppendUint64(tx.call.Room(8), uint64(int64(amount(row))))
		}
		return addColumn(g, "sum of integers", part, operator.SumIntegers, func(tx *Tx, state []byte) N {
			sum := operator.ReadIntegerSum(tx.call, state)
			whole, fits := sum.Int64()
			if !fits || int64(N(whole)) != whole {
				tooLarge(tx, sum.String())
			}
			return N(whole)
		})
	}
	part := func(tx *Tx, _ K, row V) []byte {
		x := float64(amount(row))
		if math.IsNaN(x) || math.IsInf(x, 0) {
			tx.call.Fail(fmt.Errorf("%s cannot add %v to a sum", g.name, x))
		}
		return binary.BigEndian.AppendUint64(tx.call.Room(8), math.Float64bits(x))
	}
	return addColumn(g, "sum of floats", part, operator.SumFloats, func(tx *Tx, state []byte) N {
		sum := operator.ReadFloatSum(tx.call, state)
		nearest, _ := sum.Float64()
		if math.IsInf(float64(N(nearest)), 0) {
			tooLarge(tx, sum.Text('g', 20))
		}
		return N(nearest)
	})
}

// Min is the least value in a group. T is a number, a string, a bool, a time, or a struct of those, which are
// compared as [codec.Tuple] sorts them.
func Min[G, K, V, T any](g *Groups[G, K, V], value func(V) T) Column[T] {
	return extreme(g, "minimum", value, func(encoded []byte) []byte { return encoded })
}

// Max is [Min] for the greatest value.
func Max[G, K, V, T any](g *Groups[G, K, V], value func(V) T) Column[T] {
	return extreme(g, "maximum", value, operator.Invert)
}

func extreme[G, K, V, T any](g *Groups[G, K, V], kind string, value func(V) T, order func([]byte) []byte) Column[T] {
	values, form := sortable[T](&g.grouping)
	part := func(tx *Tx, _ K, row V) []byte {
		encoded, _ := encodeValue(tx, nil, values, value(row), g.name)
		return order(encoded)
	}
	return addColumn(g, kind+form, part, operator.Least(1), func(tx *Tx, state []byte) (first T) {
		for _, part := range operator.AppendLeast(nil, state) {
			first, _ = decodeStored(tx, values, order(tx.call.Copy(part)), g.name)
		}
		return first
	})
}

// CountDistinct is the number of different values in a group. T is as for [Min]. It is exact, and stores each value.
func CountDistinct[G, K, V, T any](g *Groups[G, K, V], value func(V) T) Column[int64] {
	values, form := sortable[T](&g.grouping)
	part := func(tx *Tx, _ K, row V) []byte {
		encoded, _ := encodeValue(tx, nil, values, value(row), g.name)
		return encoded
	}
	return addColumn(g, "distinct count"+form, part, operator.CountDistinct, func(_ *Tx, state []byte) int64 { return operator.ReadCount(state) })
}

// Top is the n greatest values in a group, from the greatest down. T is as for [Min]: make it a struct to rank by
// its first field and carry the others along. Equal values each count. The most for n is 1,000.
func Top[G, K, V, T any](g *Groups[G, K, V], n int, value func(K, V) T) Column[[]T] {
	if n < 1 || n > maxTop {
		g.job.Refuse(fmt.Errorf("a Top of %q has %d rows, and must have from 1 to %d", g.name, n, maxTop))
	}
	values, form := sortable[T](&g.grouping)
	part := func(tx *Tx, key K, row V) []byte {
		encoded, _ := encodeValue(tx, nil, values, value(key, row), g.name)
		return operator.Invert(encoded)
	}
	return addColumn(g, "top "+strconv.Itoa(n)+form, part, operator.Least(n), func(tx *Tx, state []byte) []T {
		var space [16][]byte
		parts := operator.AppendLeast(space[:0], state)
		top := make([]T, len(parts))
		for i, part := range parts {
			top[i], _ = decodeStored(tx, values, operator.Invert(tx.call.Copy(part)), g.name)
		}
		return top
	})
}

// Reducer says how rows add up to an aggregate, which starts as the zero A. The result should not depend on their order.
type Reducer[V, A any] struct {
	Rows   codec.Codec[V]
	Codec  codec.Codec[A]
	Add    func(A, V) A
	Remove func(A, V) A // undoes Add; a stream's groups need none
}

// Reduce is a column of your own.
func Reduce[G, K, V, A any](g *Groups[G, K, V], r Reducer[V, A]) Column[A] {
	if r.Rows == nil || r.Codec == nil || r.Add == nil || g.removes && r.Remove == nil {
		g.job.Refuse(errors.New("a Reducer of " + g.name + " needs Rows, Codec, Add and, over a view, Remove"))
	}
	rows, totals := recordPart(&g.grouping, "row", r.Rows), recordPart(&g.grouping, "total", r.Codec)
	part := func(tx *Tx, _ K, row V) []byte {
		encoded, _ := encodeValue(tx, nil, rows, row, g.name)
		return encoded
	}
	read := func(tx *Tx, state []byte) (total A) {
		if state != nil {
			total, _ = decodeStored(tx, totals, state, g.name)
		}
		return total
	}
	return addColumn(g, "reducer", part, func(c *task.Call, _ operator.Index, state, part []byte, by int64) []byte {
		tx, step := &Tx{c}, r.Add
		if by < 0 {
			step = r.Remove
		}
		row, _ := decodeStored(tx, rows, part, g.name)
		encoded, _ := encodeValue(tx, nil, totals, step(read(tx, state), row), g.name)
		return c.Copy(encoded)
	}, read)
}

// sortable returns a codec for a column's values, whose bytes sort as they do, and of which none starts with another.
// The form describes those bytes.
func sortable[T any](g *grouping) (values codec.Codec[T], form string) {
	values = oneField[T]{codec.Tuple[field[T]]()}
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]() {
		values = codec.Tuple[T]()
	}
	if _, err := values.Append(nil, *new(T)); err != nil {
		g.job.Refuse(fmt.Errorf("a column of %q cannot compare its values: %w", g.name, err))
	}
	form = " of"
	for _, f := range stored.FormOf(values).Fields[1:] {
		form += " " + f.Path + ":" + f.Kind
	}
	return values, form
}

type field[T any] struct{ Value T }

// oneField encodes a value as a tuple of one.
type oneField[T any] struct{ tuple codec.Codec[field[T]] }

func (c oneField[T]) Append(dst []byte, v T) ([]byte, error) { return c.tuple.Append(dst, field[T]{v}) }

func (c oneField[T]) Decode(src []byte) (T, error) {
	f, err := c.tuple.Decode(src)
	return f.Value, err
}

// StoredForm is that of the tuple.
func (c oneField[T]) StoredForm() stored.Form { return stored.FormOf(c.tuple) }
