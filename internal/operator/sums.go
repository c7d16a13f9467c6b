package operator

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"

	"github.com/lockstep-streams/lockstep/internal/task"
)

// Sums are exact, so a part that is removed leaves no trace, and order does not matter.

// IntegerSum is a number of 128 bits in two's complement, which holds any sum of 2^64 integers.
type IntegerSum struct {
	high int64
	low  uint64
}

const integerSumSize = 16

// SumIntegers is the [Column] of parts that are an int64 in 8 bytes.
func SumIntegers(c *task.Call, _ Index, state, part []byte, by int64) []byte {
	sum, amount := ReadIntegerSum(c, state), binary.BigEndian.Uint64(part)
	step := bits.Add64
	if by < 0 {
		step = bits.Sub64
	}
	low, carry := step(sum.low, amount, 0)
	high, _ := step(uint64(sum.high), uint64(int64(amount)>>63), carry)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.Room(integerSumSize), high), low)
}

// ReadIntegerSum reads the state of [SumIntegers]. That may also be in the form of [SumFloats], which never has 16 bytes.
func ReadIntegerSum(c *task.Call, state []byte) IntegerSum {
	switch len(state) {
	case 0:
		return IntegerSum{}
	case integerSumSize:
		return IntegerSum{int64(binary.BigEndian.Uint64(state)), binary.BigEndian.Uint64(state[8:])}
	}
	whole, accuracy := ReadFloatSum(c, state).Int(nil)
	if accuracy != big.Exact {
		c.Fail(errFormat("a sum"))
		return IntegerSum{}
	}
	low := new(big.Int).And(whole, new(big.Int).SetUint64(math.MaxUint64))
	return IntegerSum{whole.Rsh(whole, 64).Int64(), low.Uint64()}
}

// Int64 returns the sum, and whether it fits.
func (s IntegerSum) Int64() (int64, bool) { return int64(s.low), s.high == int64(s.low)>>63 }

func (s IntegerSum) String() string {
	n := big.NewInt(s.high)
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(s.low)).String()
}

// floatSumBits holds any sum of 2^64 floats.
const floatSumBits = 1024 + 1074 + 64

// SumFloats is the [Column] of parts that are a finite float64 in 8 bytes.
func SumFloats(c *task.Call, _ Index, state, part []byte, by int64) []byte {
	sum, amount := ReadFloatSum(c, state), big.NewFloat(math.Float64frombits(binary.BigEndian.Uint64(part)))
	if by < 0 {
		amount.Neg(amount)
	}
	state, err := sum.Add(sum, amount).GobEncode()
	if err != nil {
		c.Fail(err)
	}
	return state
}

// ReadFloatSum reads the state of [SumFloats].
func ReadFloatSum(c *task.Call, state []byte) *big.Float {
	sum := new(big.Float)
	if sum.GobDecode(state) != nil {
		c.Fail(errFormat("a sum"))
	}
	return sum.SetPrec(floatSumBits)
}
