package engine

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Keys that would swallow each other under a careless encoding.
var trickyKeys = []string{"", "\x00", "\x00commit", "\x00position", "key", "key\x00", "key2", "key\xff", "\xff", "\xff\xff", "\x01"}

// One name is a prefix of the other.
var tableNames = []string{"t", "t2"}

type logRecord struct{ key, value []byte }

type contents map[string]map[string]string

func (c contents) clone() contents {
	cloned := contents{}
	for _, name := range tableNames {
		cloned[name] = map[string]string{}
		maps.Copy(cloned[name], c[name])
	}
	return cloned
}

// first returns the first entries that Scan yields.
func (c *Copy) first(table string, from, to []byte, limit int) (pairs []pair, err error) {
	err = c.Scan(table, from, to, func(key, value []byte) bool {
		pairs = append(pairs, pair{key, value})
		return len(pairs) < limit
	})
	return pairs, err
}

// rig is a store on a disk that can crash, with a changelog in memory.
type rig struct {
	t      *testing.T
	files  *vfs.MemFS
	cache  int
	db     *DB
	store  *Store
	tables map[string]*Table
	log    []logRecord
}

func newRig(t *testing.T, cacheBytes int) *rig {
	r := &rig{t: t, files: vfs.NewCrashableMem(), cache: cacheBytes}
	r.open()
	// Otherwise a crash could take the whole directory, and show nothing.
	root, err := r.files.OpenDir("/")
	r.must(err)
	r.must(errors.Join(root.Sync(), root.Close()))
	t.Cleanup(r.close)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func openDB(files vfs.FS, cacheBytes int) (*DB, error) {
	return Open(files, "/state/pebble", Options{PebbleBytes: 1 << 20, CacheBytes: cacheBytes, Logger: slog.New(slog.DiscardHandler)})
}

func (r *rig) open() {
	var err error
	r.db, err = openDB(r.files, r.cache)
	r.must(err)
	r.takeOver()
}

func (r *rig) close() {
	r.store.Close()
	r.must(r.db.Close())
}

func (r *rig) takeOver() {
	local := r.db.Find(Source{})
	if local == nil {
		local = r.db.Create(Source{}, time.Time{})
	}
	restorer := local.Restore("")
	for offset := local.Position().Next; offset < int64(len(r.log)); offset++ {
		r.must(restorer.Add(offset, r.log[offset].key, r.log[offset].value))
		if offset%7 == 0 {
			r.must(restorer.Save(offset+1, time.Time{}))
		}
	}
	r.must(restorer.Save(int64(len(r.log)), time.Time{}))
	r.store, r.tables = local.NewStore(), map[string]*Table{}
	for _, name := range tableNames {
		table, err := r.store.Table(name)
		r.must(err)
		r.tables[name] = table
	}
}

// crash keeps a random part of what was not synced.
func (r *rig) crash(random *rand.Rand) {
	survived := r.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
	r.close()
	r.files = survived
	r.open()
}

// seal takes the finished writes, and returns the function that commits them.
func (r *rig) seal(checkpoint bool) (commit func()) {
	var records []logRecord
	r.store.Drain(func(key, value []byte) { records = append(records, logRecord{bytes.Clone(key), bytes.Clone(value)}) })
	last := logRecord{[]byte(CommitKey), fmt.Append([]byte{Version}, len(r.log)+1)}
	var c *Checkpoint
	if checkpoint {
		c = r.store.Checkpoint(last.value)
	}
	return func() {
		r.log = append(append(r.log, records...), last)
		if c != nil {
			r.must(c.Save(int64(len(r.log)-1), time.Time{}))
		}
	}
}

// model drives a rig and plain maps with the same random operations.
type model struct {
	*rig
	random                    *rand.Rand
	call, finished, committed contents
	pending                   func() // commits what was sealed
}

func (m *model) key() string {
	if m.random.IntN(3) == 0 {
		return trickyKeys[m.random.IntN(len(trickyKeys))]
	}
	return fmt.Sprint("key", m.random.IntN(60))
}

func (m *model) write(name string) {
	key := m.key()
	if m.random.IntN(3) == 0 {
		m.tables[name].Delete([]byte(key))
		delete(m.call[name], key)
		return
	}
	value := bytes.Repeat([]byte{byte(m.random.IntN(256))}, m.random.IntN(3)*m.random.IntN(100))
	m.tables[name].Put([]byte(key), value)
	m.call[name][key] = string(value)
	clear(value) // The store must have copied it.
}

func (m *model) get(name string) {
	key := m.key()
	value, found, err := m.tables[name].Get([]byte(key))
	m.must(err)
	if want, exists := m.call[name][key]; found != exists || string(value) != want {
		m.t.Fatalf("%s[%q] is %q, %v; want %q, %v", name, key, value, found, want, exists)
	}
}

// scan may write between its steps. Each step must yield the least key above the last, as the table then stands.
func (m *model) scan(name, from string, to []byte, writing bool) {
	next := func() (string, bool) {
		keys := slices.DeleteFunc(slices.Collect(maps.Keys(m.call[name])), func(k string) bool { return k < from || to != nil && k >= string(to) })
		if len(keys) == 0 {
			return "", false
		}
		return slices.Min(keys), true
	}
	m.must(m.tables[name].Scan([]byte(from), to, func(key, value []byte) bool {
		if want, more := next(); !more || string(key) != want || string(value) != m.call[name][want] {
			m.t.Fatalf("a scan of %s from %q gave %q=%q, want %q=%q", name, from, key, value, want, m.call[name][want])
		}
		if from = string(key) + "\x00"; writing {
			m.write(name)
		}
		return true
	}))
	if missed, more := next(); more {
		m.t.Fatalf("a scan of %s missed %q", name, missed)
	}
}

func (m *model) commitPending() {
	if m.pending != nil {
		m.pending()
		m.pending = nil
	}
}

func (m *model) step() {
	name := tableNames[m.random.IntN(len(tableNames))]
	switch n := m.random.IntN(200); {
	case n < 70:
		m.write(name)
	case n < 115:
		m.get(name)
	case n < 120:
		m.must(m.tables[name].ReadAhead(slices.Values([][]byte{[]byte(m.key()), []byte(m.key()), []byte(m.key())})))
	case n < 124:
		m.scan(name, m.key(), []byte(m.key()), n%2 == 0)
	case n < 165:
		m.store.Accept()
		m.store.Trim()
		m.finished = m.call.clone()
	case n < 175:
		m.store.Undo()
		m.call = m.finished.clone()
	case n < 187: // The committer seals in the middle of a call, and commits later still.
		m.commitPending()
		commit, sealed := m.seal(m.random.IntN(2) == 0), m.finished.clone()
		m.pending = func() {
			commit()
			m.committed = sealed
		}
	case n < 196:
		m.commitPending()
	case n < 198:
		m.must(m.db.Flush())
	default:
		if m.random.IntN(3) == 0 {
			m.crash(m.random)
		} else {
			m.store.Close()
			m.takeOver()
		}
		m.pending, m.call, m.finished = nil, m.committed.clone(), m.committed.clone()
	}
}

func TestStoreBehavesLikeAMapThroughCommitsAbortsAndCrashes(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			empty := contents{}
			m := &model{rig: newRig(t, 1<<(seed%6*4)), random: rand.New(rand.NewPCG(seed, 1)), call: empty.clone(), finished: empty.clone(), committed: empty.clone()}
			for range 1500 {
				m.step()
			}
			for _, name := range tableNames {
				m.scan(name, "", nil, false)
			}
		})
	}
}

// countAll counts a fixed input, keeping its place in the table, and crashes once after the given number of calls.
func countAll(t *testing.T, commitEvery, cacheBytes, crashAt int) (result []pair) {
	const records = 600
	r, random := newRig(t, cacheBytes), rand.New(rand.NewPCG(uint64(crashAt), 2))
	add := func(table, key string) int {
		old, _, err := r.tables[table].Get([]byte(key))
		r.must(err)
		r.tables[table].Put([]byte(key), append(bytes.Clone(old), 1))
		return len(old) + 1
	}
	for calls, handled := 1, 0; handled < records; calls++ {
		handled = add("t2", "handled")
		if key := fmt.Sprint(handled * handled % 97); add("t", key) == 5 {
			r.tables["t"].Delete([]byte(key))
		}
		r.store.Accept()
		r.store.Trim()
		if calls%commitEvery == 0 || handled == records {
			r.seal(calls%3 == 0 || handled == records)()
		}
		switch calls {
		case crashAt / 2:
			r.must(r.db.Flush())
		case crashAt:
			r.crash(random)
		}
	}
	result, err := r.db.Find(Source{}).first("t", nil, nil, records)
	r.must(err)
	return result
}

func TestResultDoesNotDependOnCommitSizeCacheSizeOrCrashPoint(t *testing.T) {
	want := fmt.Sprint(countAll(t, 1, 1<<20, -2))
	if len(want) < 100 {
		t.Fatalf("the reference run stored next to nothing: %s", want)
	}
	for _, commitEvery := range []int{1, 7, 1000} {
		for _, cacheBytes := range []int{0, 4 << 10, 1 << 20} {
			for _, crashAt := range []int{3, 250, 599} {
				if got := fmt.Sprint(countAll(t, commitEvery, cacheBytes, crashAt)); got != want {
					t.Errorf("a commit every %d, a cache of %d and a crash at %d gave %s, want %s", commitEvery, cacheBytes, crashAt, got, want)
				}
			}
		}
	}
}
