package engine

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// update reads a key and writes it in one call, and commits as a worker would when the store is crowded.
func (r *rig) update(key, value []byte) {
	_, _, err := r.tables["t"].Get(key)
	r.must(err)
	r.tables["t"].Put(key, value)
	if r.store.Accept(); r.store.Crowded() {
		r.seal(true)()
	}
}

func TestCacheStaysWithinItsBudget(t *testing.T) {
	const budget = 256 << 10
	for _, perCall := range []int{1, 300} {
		r := newRig(t, budget)
		for i := range 18_000 {
			if r.tables["t"].Put(fmt.Append(nil, i), make([]byte, 30)); i%perCall == 0 {
				r.update([]byte("last"), nil)
			}
			if held := r.store.cache.bytes(); held > budget*9/8 {
				t.Fatalf("after %d keys, %d to a call, the store holds %d bytes", i, perCall, held)
			}
		}
	}
}

func TestQuietStoreGivesBackWhatItBorrowed(t *testing.T) {
	const budget = 256 << 10
	quiet := newRig(t, budget)
	busy := &rig{t: t, store: quiet.db.Create(Source{Partition: 1}, time.Time{}).NewStore()}
	defer busy.store.Close()
	table, err := busy.store.Table("t")
	busy.must(err)
	busy.tables = map[string]*Table{"t": table}
	for _, r := range []*rig{quiet, busy} {
		for i := range 6000 {
			r.update(fmt.Append(nil, i), make([]byte, 30))
		}
		if borrowing := r.store.Trim(); borrowing != (r == quiet) {
			t.Fatalf("a store that holds %d bytes is borrowing: %v", r.store.cache.bytes(), borrowing)
		}
	}
	if quiet.store.Trim(); quiet.db.cache.used.Load() > budget*9/8 {
		t.Errorf("the stores hold %d bytes", quiet.db.cache.used.Load())
	}
}

func TestRewritingAKeyWithinACallTakesSpaceForItsValueOnly(t *testing.T) {
	const size = 60_000
	r := newRig(t, 1<<20)
	for n := 60; n <= size; n += 60 {
		r.tables["t"].Put([]byte("list"), make([]byte, n))
		r.tables["t"].Put([]byte("count"), fmt.Append(nil, n))
	}
	if staged := r.store.StagedBytes(); staged > 5*size {
		t.Errorf("a value of %d bytes takes %d", size, staged)
	}
}

func TestKeysThatFitTheCacheNeverMissHoweverOftenTheyChange(t *testing.T) {
	const budget, keys = 256 << 10, 3200 // at some 56 bytes each, seven tenths of it
	r, random := newRig(t, budget), rand.New(rand.NewPCG(1, 1))
	for range 15 * keys {
		r.update(fmt.Append(nil, random.IntN(keys)), make([]byte, 30))
	}
	if table := r.tables["t"]; table.misses > 0 || r.store.taken < 10 {
		t.Errorf("%d reads missed, over %d checkpoints", table.misses, r.store.taken)
	}
}

func TestKeyThatIsReadOutlivesThoseThatAreNot(t *testing.T) {
	r := newRig(t, 64<<10)
	r.update([]byte("hot"), []byte("value"))
	for i := range 10_000 {
		r.update(fmt.Append(nil, i), make([]byte, 30))
		before := r.tables["t"].misses
		if value, _, _ := r.tables["t"].Get([]byte("hot")); string(value) != "value" || r.tables["t"].misses != before {
			t.Fatalf("after %d other keys it was read from disk, as %q", i, value)
		}
	}
}

func TestEntriesThatAreSeldomReadGoFirst(t *testing.T) {
	const budget, keys = 256 << 10, 2500
	r := newRig(t, budget)
	r.tables["t2"].ReadSeldom()
	for i := range 4 * keys {
		r.tables["t2"].Put(fmt.Append(nil, i), make([]byte, 30))
		r.update(fmt.Append(nil, i%keys), make([]byte, 30))
	}
	if _, found, _ := r.tables["t2"].Get([]byte("0")); !found || r.tables["t"].misses > 0 || r.tables["t2"].misses != 1 {
		t.Errorf("found: %v; the tables missed %d and %d times", found, r.tables["t"].misses, r.tables["t2"].misses)
	}
}

func TestGrowingValueLeavesLittleGarbageBetweenCheckpoints(t *testing.T) {
	const size = 40_000
	r := newRig(t, 64<<20)
	for n := 10; n <= size; n += 10 {
		r.tables["t"].Put([]byte("list"), make([]byte, n))
		r.store.Accept()
	}
	if held := r.store.cache.bytes(); held > 10*size {
		t.Errorf("a value of %d bytes holds %d", size, held)
	}
	var logged []int
	if r.store.Drain(func(_, value []byte) { logged = append(logged, len(value)-1) }); len(logged) != 1 || logged[0] != size {
		t.Errorf("the changelog got values of %v bytes", logged)
	}
}

func TestUnsavedDeletesMoveNoOtherEntry(t *testing.T) {
	r := newRig(t, 16<<20)
	for i := range 20_000 {
		r.update(fmt.Append(nil, i), []byte("value"))
	}
	r.seal(true)()
	for i := range 19_000 {
		r.tables["t"].Delete(fmt.Append(nil, i))
		r.store.Accept()
	}
	r.store.Trim()
	before := slices.Clone(r.store.cache.evictable)
	r.store.Trim()
	if len(before) == 0 || !slices.Equal(r.store.cache.evictable, before) {
		t.Error("a store with nothing left to reclaim goes on sweeping")
	}
}

func TestAKeyThatComesAndGoesBetweenTwoCommitsOrCheckpointsCostsThemNothing(t *testing.T) {
	r := newRig(t, 16<<20)
	table, promised := r.tables["t"], 0
	accept := func() {
		records, _ := r.store.Accept()
		promised += records
	}
	for _, value := range []string{"short", "so much longer that it moves"} {
		table.Put([]byte("brief"), []byte(value))
		table.Put([]byte("logged"), []byte(value))
		accept()
	}
	table.Delete([]byte("brief"))
	accept()
	r.seal(false)()
	if len(r.log) != 2 || string(r.log[0].key) != "t\x00logged" || promised != 1 {
		t.Errorf("the log has %q, of which Accept promised %d", r.log, promised)
	}

	table.Delete([]byte("logged"))
	accept()
	r.seal(true)()
	if len(r.log) != 4 || r.log[2].value != nil {
		t.Errorf("the log has %q, without the delete of a key that it held", r.log)
	}
	from, to := r.store.copy.bounds("t", nil, nil)
	tombstones, err := r.store.walk(from, to, func([]byte) bool { return true }, func(key, _ []byte) { t.Errorf("the copy has %q", key) })
	if tombstones != 0 || err != nil {
		t.Errorf("the copy has %d tombstones: %v", tombstones, err)
	}
}

func TestEntriesOfEverySizeSurviveSweepsAndCheckpoints(t *testing.T) {
	r := newRig(t, 16<<20)
	sizes := []int{0, 1, 124, 125, 126, 127, 128, 16_370, 16_383, 16_384, 16_385, 100_000}
	text := func(size, round int) []byte { return bytes.Repeat([]byte{byte(size + round)}, size) }
	for round := range 4 {
		for _, keySize := range sizes {
			size := sizes[(keySize+round)%len(sizes)]
			r.update(text(keySize, 0), text(size, round))
		}
		r.seal(true)()
		r.store.Trim()
		for _, keySize := range sizes {
			want := text(sizes[(keySize+round)%len(sizes)], round)
			cached, _, _ := r.tables["t"].Get(text(keySize, 0))
			saved, _, _ := r.store.copy.Get(nil, "t", text(keySize, 0))
			if !bytes.Equal(cached, want) || !bytes.Equal(saved, want) {
				t.Fatalf("round %d, a key of %d bytes: %d bytes cached and %d saved, want %d", round, keySize, len(cached), len(saved), len(want))
			}
		}
	}
}

func TestIndexBehavesLikeASetWhateverCollides(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few distinct hashes, many of them at the end, make long runs that wrap around.
	hash := func(ref uint32) uint32 { return -(ref % 23) * (ref % 7) << 24 }
	var x index
	want := map[uint32]bool{}
	for step := range 40_000 {
		ref := 1 + random.Uint32N(300)
		i := x.find(hash(ref), func(other uint32) bool { return other == ref })
		switch filling := step/5000%2 == 0; {
		case i >= 0 != want[ref]:
			t.Fatalf("step %d: %d is in slot %d", step, ref, i)
		case i < 0 && (filling || random.IntN(20) == 0):
			x.insert(hash(ref), ref)
			want[ref] = true
		case i >= 0 && (!filling || random.IntN(4) == 0):
			x.remove(i)
			delete(want, ref)
		}
	}
}

// BenchmarkUpdateBeyondTheCache reads and writes random keys of a table that grows to many times the cache.
func BenchmarkUpdateBeyondTheCache(b *testing.B) {
	db, err := Open(vfs.Default, b.TempDir(), Options{PebbleBytes: 8 << 20, CacheBytes: 8 << 20, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	store, random := db.Create(Source{}, time.Time{}).NewStore(), rand.New(rand.NewPCG(1, 1))
	defer store.Close()
	table, err := store.Table("accounts")
	var key, value []byte
	for err == nil && b.Loop() {
		key = fmt.Appendf(key[:0], "account-%d", random.IntN(1_000_000))
		value = fmt.Appendf(value[:0], `{"seq":1,"cents":%d}`, random.IntN(100_000))
		_, _, err = table.Get(key)
		table.Put(key, value)
		if store.Accept(); store.Crowded() && err == nil {
			store.Drain(func(_, _ []byte) {})
			err = store.Checkpoint([]byte{Version}).Save(0, time.Time{})
		}
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestKeysThatWereNeverWrittenAreAnsweredWithoutTheDisk(t *testing.T) {
	const keys = 20_000
	for budget, filterFits := range map[int]bool{256 << 10: true, 32 << 10: false} {
		r := newRig(t, budget)
		table := r.tables["t"]
		for i := range keys {
			r.update(fmt.Append(nil, i), make([]byte, 30))
		}
		if table.complete || (table.misses < keys/20) != filterFits {
			t.Errorf("with %d bytes, %d reads of new keys went to the disk", budget, table.misses)
		}
		for i := range keys {
			if _, found, err := table.Get(fmt.Append(nil, i)); !found || err != nil {
				t.Fatalf("with %d bytes, key %d is lost: %v", budget, i, err)
			}
		}
	}
}
