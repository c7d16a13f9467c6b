// Package scratch is disk space in which a command sorts and holds more of a job's state than fits into memory.
//
// A [Space] is safe for concurrent use, and a [Spool] belongs to one goroutine.
package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lockstep-streams/lockstep/internal/statedir"
	"github.com/lockstep-streams/lockstep/state"
)

// maxSpaces is how many commands may use one directory at once.
const maxSpaces = 64

// Space is an empty database. It takes about a quarter of the memory that it is given, with up to four spools at once.
type Space struct {
	db     *state.DB
	dir    *statedir.Directory // nil if the files are in memory
	buffer int
}

// Open makes a space under a state directory or, if that is empty, under the user's cache directory. It takes the
// place of one that a killed command has left.
func Open(stateDir string, memory int64) (*Space, error) {
	dir, err := lockFree(stateDir)
	if err != nil {
		return nil, err
	}
	s := &Space{dir: dir, buffer: int(min(memory/32, 256<<20))}
	if err = os.RemoveAll(dir.Database()); err == nil {
		s.db, err = state.Open(dir.Database(), state.Options{DiskCacheBytes: int(memory / 32 * 3), CacheBytes: 1})
	}
	if err != nil {
		return nil, errors.Join(err, dir.Unlock())
	}
	return s, nil
}

func lockFree(stateDir string) (dir *statedir.Directory, err error) {
	if stateDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("there is no default directory to work in, so pass --state-dir: %w", err)
		}
		stateDir = filepath.Join(cache, "lockstep")
	}
	for n := range maxSpaces {
		if dir, err = statedir.Lock(filepath.Join(stateDir, "scratch", strconv.Itoa(n))); !errors.Is(err, state.ErrInUse) {
			break
		}
	}
	return dir, err
}

// InMemory makes a space for a test.
func InMemory() (*Space, error) {
	db, err := state.Open("scratch", state.Options{InMemory: true, DiskCacheBytes: 4 << 20, CacheBytes: 1})
	return &Space{db: db, buffer: 1 << 20}, err
}

// Close deletes all that the space holds.
func (s *Space) Close() error {
	err := s.db.Close()
	if s.dir != nil {
		err = errors.Join(err, os.RemoveAll(s.dir.Database()), s.dir.Unlock())
	}
	return err
}

// Spool takes records in any order, and keeps the last of each key.
type Spool struct {
	// Copy holds what has been flushed.
	*state.Copy
	restorer *state.Restorer
	added    int64
	saved    int64
	buffer   int
}

// Changelog starts a spool for the records of a changelog partition.
func (s *Space) Changelog() *Spool { return s.spool("") }

// Table starts a spool for any keys and values. They go into the table of that name.
func (s *Space) Table(name string) *Spool { return s.spool(name) }

func (s *Space) spool(table string) *Spool {
	held := s.db.Create(state.Source{}, time.Time{})
	return &Spool{Copy: held, restorer: held.Restore(table), buffer: s.buffer}
}

// Add copies a record in. A nil value is a delete.
func (s *Spool) Add(key, value []byte) error {
	buffered, err := s.restorer.Add(s.added, key, value)
	if s.added++; err != nil || buffered < s.buffer {
		return err
	}
	return s.Flush()
}

// Flush makes all that was added readable.
func (s *Spool) Flush() error {
	if s.saved == s.added {
		return nil
	}
	s.saved = s.added
	return s.restorer.Save(s.added, time.Time{})
}

// Each visits a table's entries in key order, until visit fails. The bytes are the caller's to keep.
func (s *Spool) Each(table string, visit func(key, value []byte) error) error {
	var failed error
	err := s.Scan(table, nil, nil, func(key, value []byte) bool {
		failed = visit(key, value)
		return failed == nil
	})
	return errors.Join(err, failed)
}
