package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// BenchmarkSavingARun writes what one buffer of a restore holds under the default budget.
func BenchmarkSavingARun(b *testing.B) {
	db, err := openDB(vfs.NewMem(), 0)
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	r, random, value := new(run), rand.New(rand.NewPCG(1, 1)), make([]byte, 30)
	for b.Loop() {
		b.StopTimer()
		for r.size() < 8<<20 {
			add(r, "t\x00", fmt.Sprint("account-", random.IntN(10_000_000)), value, true)
		}
		local := db.Create(Source{}, time.Time{})
		b.StartTimer()
		if err := r.save(local, Position{}); err != nil {
			b.Fatal(err)
		}
	}
}
