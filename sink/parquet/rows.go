package parquet

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep-streams/lockstep/sink/parquet/internal/table"
)

const (
	dateKey   = "date"
	extension = ".parquet"
	// maxFolders ends a draft, and maxFolderBytes bounds a row's path. Together they keep a receipt within one record.
	maxFolders     = 1000
	maxFolderBytes = 250
)

// encoded is the rows of one record. It is valid until its encoder's next call.
type encoded struct {
	bytes []byte
	rows  []encodedRow
}

type encodedRow struct {
	folder string // empty, or ending in a slash
	end    int    // in bytes
}

// An encoder checks and encodes all of a record's rows before any is kept, so that a bad record leaves none behind.
type encoder[R any] struct {
	opts   Options[R]
	schema *table.Schema
	last   encoded

	day       time.Time
	dayFolder string
}

func (e *encoder[R]) encode(rows []R, timestamp time.Time) (*encoded, error) {
	e.last = encoded{e.last.bytes[:0], e.last.rows[:0]}
	if cap(e.last.bytes) > blockBytes {
		e.last = encoded{} // One large record must not cost memory for good.
	}
	for i := range rows {
		bytes, err := e.schema.Append(e.last.bytes, reflect.ValueOf(&rows[i]).Elem())
		if err != nil {
			return nil, err
		}
		folder, err := e.folderOf(rows[i], timestamp)
		if err != nil {
			return nil, err
		}
		e.last = encoded{bytes, append(e.last.rows, encodedRow{folder, len(bytes)})}
	}
	if len(rows) > maxFolders && e.last.countFolders() > maxFolders {
		return nil, fmt.Errorf("its rows go into more than %d folders", maxFolders)
	}
	return &e.last, nil
}

func (e *encoded) countFolders() int {
	seen := map[string]bool{}
	for _, row := range e.rows {
		seen[row.folder] = true
	}
	return len(seen)
}

func (e *encoder[R]) folderOf(row R, timestamp time.Time) (path string, err error) {
	if e.opts.ByDate {
		if timestamp.IsZero() {
			return "", errors.New("it has no timestamp, and so no folder")
		}
		if day := timestamp.Truncate(24 * time.Hour); !day.Equal(e.day) {
			e.day, e.dayFolder = day, dateKey+"="+day.Format(time.DateOnly)+"/"
		}
		path = e.dayFolder
	}
	if e.opts.Folders == nil {
		return path, nil
	}
	for _, name := range e.opts.Folders(row) {
		if name == "" {
			return "", errors.New("one of its folders has no name")
		}
		if path += escape(name) + "/"; len(path) > maxFolderBytes {
			return "", fmt.Errorf("the path %.40q... is longer than %d bytes", path, maxFolderBytes)
		}
	}
	return path, nil
}

// escape makes any text into the name of one folder, with the %XX that readers of key=value folders undo.
// The name is never one that readers skip, as they do .name and _name, nor one that they would take for a file.
func escape(name string) string {
	var out strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		plain := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-'
		switch r {
		case '=':
			plain = i == strings.IndexByte(name, '=')
		case '_':
			plain = i > 0
		case '.':
			plain = i > 0 && i < len(name)-1 && !strings.EqualFold(name[i:], extension)
		}
		for _, b := range []byte(name[i : i+size]) {
			if plain {
				out.WriteByte(b)
			} else {
				fmt.Fprintf(&out, "%%%02X", b)
			}
		}
		i += size
	}
	return out.String()
}
