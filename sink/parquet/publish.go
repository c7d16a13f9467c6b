package parquet

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// A receipt names the files of a sealed draft. It commits to Kafka before any of them is in sight.
type receipt struct {
	Version int `json:"version"`
	// Staging is the partition's folder for staged files, whose names begin with Number and Token.
	Staging string `json:"staging"`
	Number  uint64 `json:"number"`
	Token   string `json:"token"`
	// Name begins the names of the published files, of which each of Folders gets one.
	Name    string   `json:"name"`
	Folders []string `json:"folders"`
}

func (r receipt) prefix() string { return fmt.Sprintf("%d-%s", r.Number, r.Token) }

func (r receipt) staged(i int) string {
	return fmt.Sprintf("%s/%s-%d.staged", r.Staging, r.prefix(), i)
}

func (r receipt) published(i int) string {
	return fmt.Sprintf("%s%s-%d%s", r.Folders[i], r.Name, i, extension)
}

// mark is an empty file that says that all were published, whatever readers have done with them since.
func (r receipt) mark() string { return fmt.Sprintf("%s/%s.published", r.Staging, r.prefix()) }

// publish moves a receipt's files into sight. A worker that wakes and does so again finds nothing left to move.
func (l *lake) publish(ctx context.Context, text []byte) error {
	var r receipt
	if err := json.Unmarshal(text, &r); err != nil || r.Version != version {
		return runner.Stop(fmt.Errorf("the last commit names its files as %.60q, which is not version %d of a Parquet sink's receipt: run the release that wrote it", text, version))
	}
	if done, err := l.files.exists(ctx, r.mark()); err != nil || done {
		return err
	}
	for i := range r.Folders {
		found, err := l.files.move(ctx, r.staged(i), r.published(i))
		if err == nil && !found {
			found, err = l.files.exists(ctx, r.published(i))
		}
		if err == nil && !found {
			found, err = l.files.exists(ctx, r.accepted(i))
		}
		if err != nil {
			return err
		}
		if !found {
			return runner.Stop(fmt.Errorf("%s has committed, but is neither there nor staged as %s: put it back or, if you moved it or accept its loss, create the empty file %s",
				l.files.locate(r.published(i)), r.staged(i), l.files.locate(r.accepted(i))))
		}
	}
	if err := l.put(ctx, r.mark(), nil); err != nil {
		return err
	}
	if err := l.sweep(ctx, r); err != nil && ctx.Err() == nil {
		l.log.Warn("could not delete staged files that will never be published", "error", err)
	}
	return nil
}

// accepted is an empty file with which an operator says that a file may be missing.
func (r receipt) accepted(i int) string {
	return fmt.Sprintf("%s/%s-%d.gone", r.Staging, r.prefix(), i)
}

// sweep deletes what earlier commits have left, and the drafts that lost to this one or to those.
// Higher numbers stay, since a worker that was frozen may be here long after its successor has staged more.
func (l *lake) sweep(ctx context.Context, r receipt) error {
	names, err := l.files.list(ctx, r.Staging)
	if err != nil {
		return err
	}
	for _, name := range names {
		digits, _, _ := strings.Cut(name, "-")
		number, err := strconv.ParseUint(digits, 10, 64)
		if path := r.Staging + "/" + name; err == nil && number <= r.Number && path != r.mark() {
			if err := l.files.remove(ctx, path); err != nil {
				return err
			}
		}
	}
	return nil
}
