package engine

import "golang.org/x/sys/cpu"

// Table is one table of a store. Keys and values are copied in; values that come out are valid until the next write.
type Table struct {
	store       *Store
	number      int
	name        string
	prefix      string // of its changelog keys
	complete    bool   // every key of the table is in the cache, so a miss needs no disk
	filtered    bool   // every key of the table is in the cache or in its [evictedKeys]
	askedInVain bool   // for a key that was not in memory

	pebblePrefix []byte
	order        *order // nil until a scan needs it
	written      bool
	neverSaved   bool // the table began empty, and all its writes are still pinned

	misses uint64 // its part of the store's

	_ cpu.CacheLinePad // Another task's, which another core writes, may lie next to it.
}

// Table opens the table of the given name, which is not empty and has no zero byte. It is called once per name.
func (s *Store) Table(name string) (*Table, error) {
	first, _, err := s.copy.readPage(name, nil, nil, 1)
	if err != nil {
		return nil, err
	}
	empty := len(first) == 0
	t := &Table{store: s, number: len(s.tables), name: name, prefix: name + "\x00", complete: empty, neverSaved: empty}
	t.pebblePrefix = s.copy.key(nil, t.prefix, nil)
	s.tables = append(s.tables, t)
	s.cache.seldom = append(s.cache.seldom, false)
	return t, nil
}

// ReadSeldom makes the table's entries the first to be evicted. It must come before the first read or write.
func (t *Table) ReadSeldom() { t.store.cache.seldom[t.number] = true }

// Get returns a key's value, as the current call sees it.
func (t *Table) Get(key []byte) (value []byte, found bool, err error) {
	s := t.store
	hash := s.cache.hash(t.number, key)
	value, found, known := t.inMemory(hash, key)
	if !known {
		t.askedInVain = true
	}
	if known || t.lacksOnDisk(hash) {
		s.Hits++
		return value, found, nil
	}
	s.keyBuf = s.copy.key(s.keyBuf[:0], t.prefix, key)
	e, err := t.readDisk(hash, key, s.keyBuf)
	if err != nil || !e.kind().present() {
		return nil, false, err
	}
	return e.fields().view(), true, nil
}

// readDisk caches what the copy has for a key that is not in memory. With [usedBit] in the hash, that outlasts a sweep.
func (t *Table) readDisk(hash uint32, key, fullKey []byte) (entry, error) {
	s := t.store
	s.Misses++
	t.misses++
	value, found, err := s.read(s.valueBuf[:0], fullKey)
	if err != nil {
		return nil, err
	}
	if !found {
		return s.cache.remember(hash, t.number, key, nil, absent), nil
	}
	if cap(value) <= maxKeptBuffer {
		s.valueBuf = value
	}
	return s.cache.remember(hash, t.number, key, value, stored), nil
}

// inMemory returns a key's value if the current call or the cache knows it.
func (t *Table) inMemory(hash uint32, key []byte) (value []byte, present, known bool) {
	s := t.store
	if w := s.findStaged(hash, t, key); w != nil {
		return s.stashed(w.value), w.present, true
	}
	e, f, slot := s.cache.find(hash, t.number, key)
	if e == nil {
		return nil, false, false
	}
	// If the first use of a key that was read ahead counted, those that come once would push out those that come often.
	s.cache.index.setUsed(slot, !e.awaited())
	if e.awaited() {
		e[1] &^= awaitedBit
	}
	return f.view(), e.kind().present(), true
}

// Put stages a value.
func (t *Table) Put(key, value []byte) { t.stage(key, value, true) }

// Delete stages a key's removal.
func (t *Table) Delete(key []byte) { t.stage(key, nil, false) }

func (t *Table) stage(key, value []byte, present bool) {
	s := t.store
	hash := s.cache.hash(t.number, key)
	if !present || t.order != nil {
		_, was, known := t.inMemory(hash, key)
		if !present && !was && (known || t.lacksOnDisk(hash)) {
			return
		}
		if t.order != nil {
			t.order.note(key, was, present)
		}
	}
	t.written = true
	if w := s.findStaged(hash, t, key); w != nil {
		w.value, w.present = s.restash(w.value, value), present
		return
	}
	s.staged = append(s.staged, write{t, hash, s.stash(key), s.stash(value), present})
	s.stagedIndex.insert(hash, uint32(len(s.staged)))
}
