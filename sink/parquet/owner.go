package parquet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/google/uuid"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

// owner is the file that says which sink lands a topic in a lake. An operator empties it to overrule a refusal.
type owner struct {
	Version int       `json:"version"`
	Sink    string    `json:"sink"`
	Journal uuid.UUID `json:"changelog_id"`
	// Columns has the type of every column that was ever written.
	Columns map[string]string `json:"columns"`
}

// checkOwner refuses a lake that the sink's offsets say nothing about. There, records would be repeated or missing.
func (l *lake) checkOwner(ctx context.Context, journal uuid.UUID, hasCommitted, mayWrite bool) error {
	name := l.home + "/owner"
	refuse := func(format string, args ...any) error {
		return runner.Stop(fmt.Errorf("%s; to go on here all the same, make %s an empty file", fmt.Sprintf(format, args...), l.files.locate(name)))
	}
	text, found, err := l.files.read(ctx, name)
	if err != nil {
		return err
	}
	if !found && hasCommitted {
		return refuse("the sink has run before, but not into %s, which so may lack its earlier records: check the URL, and that all workers share the folder", l.files.locate(""))
	}
	now := owner{Version: version, Sink: l.sink, Journal: journal, Columns: map[string]string{}}
	was := now
	if len(bytes.TrimSpace(text)) > 0 {
		was = owner{}
		if err := json.Unmarshal(text, &was); err != nil {
			return refuse("the owner file is damaged (%v)", err)
		}
	}
	switch {
	case was.Version != version:
		return runner.Stop(fmt.Errorf("%s holds version %d, where this build reads version %d: run the release that wrote it", l.files.locate(name), was.Version, version))
	case was.Sink != l.sink:
		return refuse("the sink %q lands topic %s here, and a second one would repeat its records: use that name, or another URL", was.Sink, l.topic)
	case was.Journal != journal:
		return refuse("the files here come from another cluster, or the sink's changelog was deleted, so their records might be repeated: use another URL")
	}
	maps.Copy(now.Columns, was.Columns)
	for _, c := range l.schema.Columns() {
		if before, known := now.Columns[c.Path]; known && before != c.Type {
			return refuse("column %q is %s in the files so far, and now %s, so readers might convert its values: give it a new name", c.Path, before, c.Type)
		}
		now.Columns[c.Path] = c.Type
	}
	updated, err := json.Marshal(now)
	if err != nil || !mayWrite || bytes.Equal(updated, text) {
		return err
	}
	return l.put(ctx, name, updated)
}
