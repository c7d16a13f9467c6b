package engine

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestARunIsSortedByKeyAndThenByAge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		r, longest := new(run), 1+random.IntN(12)
		for range random.IntN(8 * radixFrom) {
			key := make([]byte, random.IntN(longest))
			for i := range key {
				key[i] = "\x00a\xff"[random.IntN(3)]
			}
			add(r, []string{"t\x00", "t2\x00shared"}[random.IntN(2)], key, nil, false)
		}
		want := slices.Clone(r.items)
		slices.SortStableFunc(want, func(a, b runItem) int { return bytes.Compare(r.key(a), r.key(b)) })
		if r.sort(); !slices.EqualFunc(r.items, want, func(a, b runItem) bool { return a.at == b.at }) {
			t.Fatalf("%d keys of under %d bytes are out of order", len(want), longest)
		}
	}
}
