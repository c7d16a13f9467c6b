package queryapi

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// Partitions hold some of the same keys, and each cuts its own page short.
func TestPagesOfMergedPartitionsHoldEveryEntryOnceAndInOrder(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		partitions, limit := make([][]Entry, 1+random.IntN(4)), 1+random.IntN(6)
		var want, got []Entry
		for key := range byte(30) {
			for p := range partitions {
				if e := (Entry{Key: []byte{key}, Partition: int32(p)}); random.IntN(3) == 0 {
					partitions[p], want = append(partitions[p], e), append(want, e)
				}
			}
		}
		for from := []byte{}; from != nil; {
			var page Page
			for _, p := range random.Perm(len(partitions)) {
				rest := slices.DeleteFunc(slices.Clone(partitions[p]), func(e Entry) bool { return bytes.Compare(e.Key, from) < 0 })
				page = page.Merge(Page{}.Merge(Page{Entries: rest}, 1+random.IntN(6)), limit)
			}
			if len(page.Entries) >= limit+len(partitions) {
				t.Fatalf("seed %d: %d entries under a limit of %d", seed, len(page.Entries), limit)
			}
			got, from = append(got, page.Entries...), page.Next
		}
		if !slices.EqualFunc(got, want, func(a, b Entry) bool { return a.Key[0] == b.Key[0] && a.Partition == b.Partition }) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestAPageEndsOnceItIsLarge(t *testing.T) {
	large := make([]byte, MaxPageBytes)
	page := Page{}.Merge(Page{Entries: []Entry{{Key: []byte("a"), Value: large}, {Key: []byte("b"), Value: large}}}, MaxEntries)
	if len(page.Entries) != 1 || string(page.Next) != "b" {
		t.Errorf("%d entries, and then %q", len(page.Entries), page.Next)
	}
}
