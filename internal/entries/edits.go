package entries

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/textfile"
)

const editsName = "edits"

// edit is what the user asks of one entry.
type edit struct {
	Line       int    // of the file, or zero
	Key, Value []byte // a nil value deletes
	Expires    time.Time
	Task       *int32
	Tasks      int32
}

// blame says which edit an error is about.
func (e edit) blame(err error) error {
	if err == nil || e.Line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", e.Line, err)
}

// edits holds any number of them on disk, so that those of one key come together.
type edits struct {
	table *graph.Table
	spool *scratch.Spool
}

// add takes a line with its number. Task is for one that names none.
func (all edits) add(number int, l line, task *int32) error {
	e, err := l.edit(all.table)
	e.Line, e.Task = number, cmp.Or(e.Task, task)
	if err != nil {
		return e.blame(err)
	}
	stored, err := json.Marshal(e)
	if err != nil {
		return e.blame(err)
	}
	byKey := append(binary.AppendUvarint(nil, uint64(len(e.Key))), e.Key...)
	return all.spool.Add(binary.BigEndian.AppendUint64(byKey, uint64(number)), stored)
}

// addFile takes the lines of a file as an editor has saved it.
func (all edits) addFile(file io.Reader, maxLineBytes int, task *int32) error {
	err := textfile.Lines(textfile.Decode(file), maxLineBytes, func(number int, text []byte) error {
		l, err := parseLine(text)
		if err != nil {
			return edit{Line: number}.blame(err)
		}
		return all.add(number, l, task)
	})
	if _, tooLong := errors.AsType[textfile.LongLineError](err); tooLong {
		return fmt.Errorf("%w: write one entry a line; if this is one, raise --memory, which allows %d bytes", err, maxLineBytes)
	}
	return err
}

// each visits the edits by key, and those of one key by line.
func (all edits) each(visit func(edit) error) error {
	if err := all.spool.Flush(); err != nil {
		return err
	}
	return all.spool.Each(editsName, func(_, stored []byte) error {
		var e edit
		if err := json.Unmarshal(stored, &e); err != nil {
			return err
		}
		return e.blame(visit(e))
	})
}
