package state

import (
	"fmt"
	"strings"
	"sync"

	"github.com/lockstep-streams/lockstep/state/internal/engine"
)

// Store reads and writes the tables of a copy, through a cache. Its writes stay in memory until a [Checkpoint] is committed.
//
// Seal and Close may be called from any goroutine. All else, the tables included, belongs to the one that makes the calls.
type Store struct {
	engine *engine.Store
	tables map[string]*Table

	// mu keeps Seal and Close from meeting the end of a call. Reads and writes within a call do not take it.
	mu       sync.Mutex
	closed   bool
	accepted bool   // a call, since the last Seal
	unsaved  []byte // the value of the last commit record, unless a checkpoint has it
}

// NewStore starts a store on a copy that has been restored to the end of its log. Close it, to free its share of the cache.
func (c *Copy) NewStore() *Store {
	return &Store{engine: c.engine.NewStore(), tables: map[string]*Table{}}
}

// Table opens a table, which is empty if it is new. Set seldomRead for one whose entries should be the first to leave
// the cache, such as a queue of timers. Opening a name again returns the same table, unchanged.
func (s *Store) Table(name string, seldomRead bool) (*Table, error) {
	if name == "" || strings.Contains(name, "\x00") {
		return nil, fmt.Errorf("state: %q is no name for a table: it must not be empty or have a zero byte", name)
	}
	if t := s.tables[name]; t != nil {
		return t, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	opened, err := s.engine.Table(name)
	if err != nil {
		return nil, err
	}
	if seldomRead {
		opened.ReadSeldom()
	}
	s.tables[name] = &Table{opened}
	return s.tables[name], nil
}

// Accept ends a call, and keeps its writes for the next Seal.
//
// It runs with, unless that is nil, in the same step: a Seal sees both the writes and what with did, or neither.
// The arguments say by how many records and bytes the next Seal has grown. The function should be quick, and must not
// end a call, seal, trim, close or open a table.
//
// If the store is closed, Accept drops the writes, does not run with, and returns false.
func (s *Store) Accept(with func(records, bytes int)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		s.engine.Undo()
		return false
	}
	records, bytes := s.engine.Accept()
	s.accepted = true
	if with != nil {
		with(records, bytes)
	}
	return true
}

// Undo ends a call, and drops its writes.
func (s *Store) Undo() { s.engine.Undo() }

// StagedBytes is the memory taken by the writes of the current call.
func (s *Store) StagedBytes() int { return s.engine.StagedBytes() }

// Reads counts the calls of [Table.Get] so far: those that memory answered, and those that went to Pebble. Keys that were
// read ahead are among the second.
func (s *Store) Reads() (hits, misses uint64) { return s.engine.Hits, s.engine.Misses }

// Trim gives back the files and memory that a store need not hold. Accept does that for a busy store; call Trim between
// calls when there is nothing to do. If it returns true, the store holds more than its share of the cache: call it
// again now and then, since other stores may come to need that.
func (s *Store) Trim() (again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	defer s.engine.ReleaseFiles()
	return s.engine.Trim()
}

// Close stops the store at once: a call in progress will not be accepted. What was accepted before can still be sealed
// and committed.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		s.engine.Close()
	}
}
