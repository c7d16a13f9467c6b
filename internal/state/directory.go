package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
)

// ErrInUse means that another worker holds the state directory.
var ErrInUse = errors.New("in use by another worker")

// What a state directory holds.
const (
	lockFile     = "LOCK"
	identityFile = "worker.json"
	pebbleFolder = "pebble"
	damageFolder = "damaged" // a database that was found damaged, kept until its tasks have been rebuilt
	ingestFolder = "ingest"  // sstables being written by a restore
)

// Directory is a locked state directory.
type Directory struct {
	fs       vfs.FS
	path     string
	lock     io.Closer
	identity identity
}

type identity struct {
	Version  int    `json:"version"`
	Instance string `json:"instance"`
}

// Lock creates the directory if need be and takes it for this worker.
func Lock(files vfs.FS, path string) (*Directory, error) {
	d := &Directory{fs: files, path: path}
	if err := d.open(); err != nil {
		return nil, fmt.Errorf("state directory %s: %w", path, err)
	}
	return d, nil
}

func (d *Directory) open() (err error) {
	if err := d.fs.MkdirAll(d.path, 0o700); err != nil {
		return fmt.Errorf("not writable: %w", err)
	}
	d.lock, err = d.fs.Lock(d.join(lockFile))
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("not writable: %w", err)
	} else if err != nil {
		return fmt.Errorf("%w (%w): give each worker a --state-dir of its own", ErrInUse, err)
	}
	if err := d.identify(); err != nil {
		return errors.Join(err, d.lock.Close())
	}
	return nil
}

func (d *Directory) identify() error {
	file, err := d.fs.Open(d.join(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d.writeIdentity()
	} else if err != nil {
		return err
	}
	defer file.Close()
	switch err := json.NewDecoder(file).Decode(&d.identity); {
	case err == nil && d.identity.Version > Version:
		return fmt.Errorf("%w: version %d, where this build reads version %d", ErrFormat, d.identity.Version, Version)
	case err != nil || d.identity.Instance == "":
		return d.writeIdentity() // A new identity costs one session timeout, and no state.
	}
	return nil
}

func (d *Directory) writeIdentity() error {
	d.identity = identity{Version: Version, Instance: uuid.NewString()[:13]}
	file, err := d.fs.Create(d.join(identityFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return fmt.Errorf("not writable: %w", err)
	}
	return errors.Join(json.NewEncoder(file).Encode(d.identity), file.Sync(), file.Close())
}

// Path is where the directory is.
func (d *Directory) Path() string { return d.path }

// Instance is the id under which this directory's worker joins its group, unless it is given one.
func (d *Directory) Instance() string { return d.identity.Instance }

// SetAside moves a damaged database, which must be closed, out of the way, so that the next one starts empty.
func (d *Directory) SetAside() error {
	if err := d.DropDamaged(); err != nil {
		return err
	}
	return d.fs.Rename(d.join(pebbleFolder), d.join(damageFolder))
}

// DropDamaged deletes the database that was set aside, if there is one.
func (d *Directory) DropDamaged() error { return d.fs.RemoveAll(d.join(damageFolder)) }

// Unlock lets another worker have the directory.
func (d *Directory) Unlock() error { return d.lock.Close() }

func (d *Directory) join(names ...string) string {
	return d.fs.PathJoin(append([]string{d.path}, names...)...)
}
