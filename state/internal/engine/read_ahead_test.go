package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestKeysThatWereReadAheadStayUntilTheyAreUsed(t *testing.T) {
	const budget, keys = 256 << 10, 40_000
	r, random := newRig(t, budget), rand.New(rand.NewPCG(1, 1))
	for i := range keys {
		r.update(fmt.Append(nil, i), make([]byte, 30))
	}
	table := r.tables["t"]
	for range 20 {
		var taken [][]byte
		r.must(table.ReadAhead(func(yield func([]byte) bool) {
			for more := true; more; more = yield(taken[len(taken)-1]) {
				taken = append(taken, fmt.Append(nil, random.IntN(keys)))
			}
		}))
		before := table.misses
		for _, key := range taken {
			r.update(key, make([]byte, 30))
		}
		if missed, held := int(table.misses-before), r.store.cache.bytes(); len(taken) < 500 || missed > 0 || held > budget*9/8 {
			t.Fatalf("of %d keys that were read ahead, %d missed, and the store holds %d bytes", len(taken), missed, held)
		}
	}
}

func TestHotKeysStayCachedWhileAllOthersPassThrough(t *testing.T) {
	const budget, keys, hot = 256 << 10, 20_000, 800
	for _, ahead := range []bool{false, true} {
		r, value := newRig(t, budget), make([]byte, 30)
		for i := range keys + 2*hot {
			r.update(fmt.Append(nil, min(i, keys+i%hot)), value)
		}
		table, hotMisses := r.tables["t"], uint64(0)
		for cold := range keys {
			if ahead && cold%500 == 0 {
				r.must(table.ReadAhead(func(yield func([]byte) bool) {
					for i := cold; i < cold+500 && yield(fmt.Append(nil, i)); {
						i++
					}
				}))
			}
			r.update(fmt.Append(nil, cold), value)
			before := table.misses
			_, _, err := table.Get(fmt.Append(nil, keys+cold%hot))
			r.must(err)
			hotMisses += table.misses - before
		}
		// Uses are forgotten now and then, at moments that depend on the cache's random seed, so a hot key may miss once.
		// If every sweep forgot them, each would miss about five times.
		if hotMisses > hot {
			t.Errorf("reading ahead: %v; hot keys missed %d times", ahead, hotMisses)
		}
	}
}

func TestAFewLargeHotValuesAmongManySmallOnesKeepTheBudget(t *testing.T) {
	const budget, large = 256 << 10, 8 << 10
	r := newRig(t, budget)
	for i := range 200 {
		for small := range 100 {
			r.update(fmt.Append(nil, i, "/", small), nil)
		}
		r.update(fmt.Append(nil, i), make([]byte, large))
		r.update(fmt.Append(nil, i), make([]byte, large))
		if held := r.store.cache.bytes(); held > budget*9/8+2*large {
			t.Fatalf("after %d large values the store holds %d bytes", i, held)
		}
	}
}
