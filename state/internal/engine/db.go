package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var (
	// ErrDamaged means that the database cannot be trusted. The remedy is an empty directory and a restore.
	ErrDamaged = errors.New("local state is damaged")
	// ErrStorage is any other failure of the disk.
	ErrStorage = errors.New("local storage failed")
	// ErrInUse means that the database is open already, in this process or another.
	ErrInUse = errors.New("in use by another worker")

	errClosed = fmt.Errorf("%w: the database is closed", ErrStorage)
)

const (
	// flushEvery bounds the changelog tail that a crash replays, beside the time between checkpoints.
	flushEvery = 10 * time.Second
	// closePatience is how long Close waits for a database that has failed, which may never answer.
	closePatience = 2 * time.Second
)

// What the directory holds beside Pebble's files.
const (
	// Pebble has a lock of its own, but its refusal cannot be told from damage, whose remedy is to delete the directory.
	lockFile     = "IN-USE"
	ingestFolder = "ingest" // sstables being written by a restore
)

// Options size a database.
type Options struct {
	PebbleBytes int // memtables and block cache
	CacheBytes  int // entries held by all stores together, saved or not
	Logger      *slog.Logger
}

// DB is one Pebble database.
type DB struct {
	files      vfs.FS
	path       string
	lock       io.Closer
	options    *pebble.Options
	cache      cacheBudget
	filtersFit atomic.Bool         // in the block cache, as of the last look
	idleRun    atomic.Pointer[run] // the buffers of the last checkpoint, for the next
	idleKeys   atomic.Pointer[run] // likewise, for reading ahead

	failure context.Context
	fail    context.CancelCauseFunc
	written atomic.Bool // since the last flush
	stop    chan struct{}
	flusher sync.WaitGroup

	// open is held for reading around every use of pebble, since a handler that was given up on may outlive Close.
	open   sync.RWMutex
	pebble *pebble.DB

	mu     sync.Mutex
	copies []*Copy // oldest first
	nextID uint32
}

// Open opens the database in a directory, which it creates if need be.
func Open(files vfs.FS, path string, opts Options) (*DB, error) {
	db := &DB{files: files, path: path, stop: make(chan struct{}), nextID: 1}
	db.cache.limit = int64(opts.CacheBytes)
	db.failure, db.fail = context.WithCancelCause(context.Background())
	db.options = db.pebbleOptions(opts)
	if err := db.takeLock(); err != nil {
		return nil, err
	}
	if err := db.load(); err != nil {
		return nil, errors.Join(err, db.lock.Close())
	}
	db.weighFilters()
	db.flusher.Go(db.flushRegularly)
	return db, nil
}

func (db *DB) takeLock() (err error) {
	if err := db.files.MkdirAll(db.path, 0o700); err != nil {
		return db.classify(err)
	}
	db.lock, err = db.files.Lock(db.files.PathJoin(db.path, lockFile))
	if _, unwritable := errors.AsType[*fs.PathError](err); err == nil || unwritable {
		return db.classify(err)
	}
	return fmt.Errorf("%s is %w: %w", db.path, ErrInUse, err)
}

func (db *DB) load() error {
	ingest := db.files.PathJoin(db.path, ingestFolder)
	if err := errors.Join(db.files.RemoveAll(ingest), db.files.MkdirAll(ingest, 0o700)); err != nil {
		return db.classify(err)
	}
	if err := db.guard(db.openPebble); err != nil {
		return err
	}
	if err := db.loadCopies(); err != nil {
		return errors.Join(err, db.pebble.Close())
	}
	return nil
}

func (db *DB) openPebble() (err error) {
	db.pebble, err = pebble.Open(db.path, db.options)
	_, fromSystem := errors.AsType[syscall.Errno](err)
	if err != nil && (!fromSystem || errors.Is(err, fs.ErrNotExist)) {
		// A missing or short sstable is not a corruption error to Pebble.
		return fmt.Errorf("%w in %s: %w", ErrDamaged, db.path, err)
	}
	return db.classify(err)
}

func (db *DB) pebbleOptions(opts Options) *pebble.Options {
	o := &pebble.Options{
		FS:                 db.files,
		FormatMajorVersion: pebble.FormatTableFormatV6, // Upgrades go one way, so raising it takes a new [Version].
		DisableWAL:         true,
		// Memtables are charged to the cache, which gets no hits unless it is the larger.
		CacheSize:             int64(opts.PebbleBytes),
		MemTableSize:          uint64(min(max(opts.PebbleBytes/6, 256<<10), 256<<20)),
		FlushDelayDeleteRange: flushEvery,
		L0CompactionThreshold: 16, // Pebble starts at half as many sublevels. Each compaction rewrites a task's whole range.
		L0StopWritesThreshold: 40,
		LBaseMaxBytes:         256 << 20,
		Logger:                pebbleLog{db, opts.Logger},
		EventListener: &pebble.EventListener{
			// Without this listener Pebble treats corruption as fatal.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				db.fail(fmt.Errorf("%w in %s: %w", ErrDamaged, db.path, info.Details))
			},
			// On a full disk Pebble retries its flush for ever, and writes block without an error.
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					db.fail(db.classify(err))
				}
			},
		},
	}
	o.Experimental.DisableIngestAsFlushable = func() bool { return true } // It relies on the write-ahead log.
	// Queues delete in runs, so nearly each checkpoint would have its task's whole range rewritten. Scans have an [order].
	o.Experimental.TombstoneDenseCompactionThreshold = -1
	// A filter is read whole, and there is one to a file. Small files bound what a miss in the block cache costs.
	o.TargetFileSizes[0], o.TargetFileSizes[1] = 1<<20, 1<<20
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	o.EnsureDefaults()
	return o
}

// Failure is done, with a cause that wraps [ErrDamaged] or [ErrStorage], once the database has failed.
func (db *DB) Failure() context.Context { return db.failure }

func (db *DB) classify(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrDamaged), errors.Is(err, ErrStorage), errors.Is(err, ErrFormat):
		return err
	case pebble.IsCorruptionError(err), errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w in %s: %w", ErrDamaged, db.path, err)
	}
	return fmt.Errorf("%w in %s: %w", ErrStorage, db.path, err)
}

// read runs f while the database is open. Any error fails the whole database.
func (db *DB) read(f func(*pebble.DB) error) error {
	db.open.RLock()
	defer db.open.RUnlock()
	if db.pebble == nil {
		return errClosed
	}
	err := db.classify(f(db.pebble))
	if err != nil {
		db.fail(err)
	}
	return err
}

func (db *DB) write(f func(*pebble.DB) error) error {
	err := db.guard(func() error { return db.read(f) })
	db.written.Store(true)
	return err
}

// guard stops waiting for f when the database fails, after which Pebble may block for ever or end f's goroutine.
func (db *DB) guard(f func() error) error {
	if db.failure.Err() != nil {
		return context.Cause(db.failure)
	}
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		return err
	case <-db.failure.Done():
		return context.Cause(db.failure)
	}
}

func (db *DB) flushRegularly() {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-db.stop:
			return
		case <-ticker.C:
			_ = db.Flush() // An error has failed the database.
			db.weighFilters()
		}
	}
}

// Flush makes everything written so far survive a crash.
func (db *DB) Flush() error {
	written := db.written.Swap(false)
	if !written {
		return nil
	}
	return db.guard(func() error { return db.read((*pebble.DB).Flush) })
}

// Close flushes and closes the database.
func (db *DB) Close() error {
	defer db.lock.Close()
	close(db.stop)
	db.flusher.Wait()
	flushErr := db.Flush() // Pebble's Close would drop the memtable.
	closed := make(chan error, 1)
	go func() {
		db.open.Lock()
		p := db.pebble
		db.pebble = nil
		db.open.Unlock()
		closed <- p.Close()
	}()
	var patience <-chan time.Time
	if db.failure.Err() != nil {
		patience = time.After(closePatience)
	}
	select {
	case err := <-closed:
		return errors.Join(flushErr, db.classify(err))
	case <-patience:
		return context.Cause(db.failure)
	}
}

// pebbleLog keeps Pebble from ending the process.
type pebbleLog struct {
	db  *DB
	log *slog.Logger
}

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) { l.Infof(format, args...) }

func (l pebbleLog) Fatalf(format string, args ...any) {
	l.db.fail(l.db.classify(fmt.Errorf(format, args...)))
	runtime.Goexit() // Pebble assumes that this call does not return.
}
