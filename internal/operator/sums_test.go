package operator

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/task"
)

func TestASumOfIntegersIsExactBeyond64BitsAndInEitherForm(t *testing.T) {
	random, c := rand.New(rand.NewPCG(1, 2)), new(task.Call)
	var state []byte
	want := new(big.Int)
	for range 5000 {
		amount := []int64{math.MinInt64, math.MaxInt64, -1, 0, int64(random.Uint64())}[random.IntN(5)]
		by := int64(1 - 2*random.IntN(2))
		if random.IntN(4) == 0 {
			state, _ = new(big.Float).SetInt(want).GobEncode()
		}
		state = SumIntegers(c, Index{}, state, binary.BigEndian.AppendUint64(nil, uint64(amount)), by)
		want.Add(want, new(big.Int).Mul(big.NewInt(amount), big.NewInt(by)))
		sum := ReadIntegerSum(c, state)
		if n, fits := sum.Int64(); c.Failed() || sum.String() != want.String() || fits != want.IsInt64() || fits && n != want.Int64() {
			t.Fatalf("the sum is %s, as an int64 %d, %t; want %s", sum, n, fits, want)
		}
	}
}
