package parquet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// A folder is files in a file system whose renames are atomic.
type folder struct{ root string }

func openFolder(u *url.URL) (files, error) {
	path := u.Path
	if runtime.GOOS == "windows" {
		path = strings.TrimPrefix(path, "/") // before the drive
	}
	if u.Host != "" && u.Host != "localhost" || !filepath.IsAbs(path) || u.RawQuery != "" {
		return nil, fmt.Errorf("the URL %q names no folder: write file:// and an absolute path, as in file:///data/lake", u)
	}
	return folder{filepath.Clean(path)}, nil
}

func (f folder) locate(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

func (f folder) create(_ context.Context, name string, write func(io.Writer) error) error {
	path := f.locate(name)
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return judgeDisk(err)
	}
	file, err := os.Create(path + "." + rand.Text())
	if err != nil {
		return judgeDisk(err)
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return judgeDisk(err)
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return judgeDisk(err)
	}
	return judgeDisk(syncFolder(filepath.Dir(path)))
}

func (f folder) read(_ context.Context, name string) ([]byte, bool, error) {
	content, err := os.ReadFile(f.locate(name))
	return content, err == nil, unlessMissing(err)
}

func (f folder) exists(_ context.Context, name string) (bool, error) {
	_, err := os.Stat(f.locate(name))
	return err == nil, unlessMissing(err)
}

func (f folder) move(ctx context.Context, from, to string) (found bool, err error) {
	target := f.locate(to)
	if found, err = f.exists(ctx, from); found {
		err = judgeDisk(makeFolder(filepath.Dir(target)))
	}
	if found && err == nil {
		err = os.Rename(f.locate(from), target)
		found, err = err == nil, unlessMissing(err)
	}
	if err != nil {
		return false, err
	}
	// Also if another worker has moved the file, since that one may have died before it came here.
	return found, unlessMissing(syncFolder(filepath.Dir(target)))
}

func (f folder) list(_ context.Context, name string) (names []string, err error) {
	entries, err := os.ReadDir(f.locate(name))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, unlessMissing(err)
}

func (f folder) remove(_ context.Context, name string) error {
	return unlessMissing(os.Remove(f.locate(name)))
}

func (folder) close() {}

// makeFolder is os.MkdirAll, made durable.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

// syncFolder makes a folder's names survive a loss of power, where the file system can be asked to.
func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if runtime.GOOS == "windows" || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return judgeDisk(err)
}

// judgeDisk stops the sink for what will be the same next time. A full disk is retried.
func judgeDisk(err error) error {
	for _, lasting := range []error{fs.ErrPermission, syscall.EROFS, syscall.ENOTDIR, syscall.EXDEV, syscall.ENAMETOOLONG} {
		if errors.Is(err, lasting) {
			return runner.Stop(err)
		}
	}
	return err
}
