package parquet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

const (
	// blockBytes is the size at which a folder's rows move from memory to the spool.
	blockBytes = 64 << 10
	// maxBlocks ends a draft whose rows are spread so thinly that the list of its blocks grows large.
	maxBlocks = 1 << 15
)

// A draft collects one partition's rows in a spool on the local disk, and makes files of them only when it is sealed.
// A Parquet writer holds buffers for every column, so one for each partition and folder would have no bound.
type draft struct {
	lake    *lake
	id      runner.DraftID
	folders []*folderRows
	byPath  map[string]*folderRows

	size     int64 // of all rows
	inMemory int
	blocks   int
	spool    *os.File // nil until it is needed
	spooled  int64
}

// folderRows is what will be one file.
type folderRows struct {
	path    string
	spooled []block
	tail    []byte // the rows after those
}

// A block is a stretch of the spool that holds whole rows.
type block struct{ offset, size int64 }

func (l *lake) begin(_ context.Context, id runner.DraftID) (runner.Draft[*encoded], error) {
	l.openDrafts.Add(1)
	return &draft{lake: l, id: id, byPath: map[string]*folderRows{}}, nil
}

func (d *draft) Add(_ context.Context, record *encoded) (full bool, err error) {
	start := 0
	for _, row := range record.rows {
		f := d.byPath[row.folder]
		if f == nil {
			f = &folderRows{path: row.folder}
			d.byPath[row.folder], d.folders = f, append(d.folders, f)
		}
		f.tail = append(f.tail, record.bytes[start:row.end]...)
		d.inMemory += row.end - start
		start = row.end
		if len(f.tail) >= blockBytes {
			if err := d.spill(f); err != nil {
				return false, err
			}
		}
	}
	if share := d.lake.draftMemory / d.lake.openDrafts.Load(); int64(d.inMemory) > share {
		for _, f := range d.folders {
			if err := d.spill(f); err != nil {
				return false, err
			}
		}
	}
	d.size += int64(len(record.bytes))
	return d.size >= d.lake.maxBytes || len(d.folders) >= maxFolders || d.blocks >= maxBlocks, nil
}

func (d *draft) spill(f *folderRows) (err error) {
	if len(f.tail) == 0 {
		return nil
	}
	if d.spool == nil {
		if d.spool, err = createScratch(d.lake.scratch); err != nil {
			return err
		}
	}
	if _, err := d.spool.Write(f.tail); err != nil {
		return fmt.Errorf("keeping rows on the local disk: %w", err)
	}
	size := int64(len(f.tail))
	f.spooled = append(f.spooled, block{d.spooled, size})
	d.spooled, d.inMemory, d.blocks = d.spooled+size, d.inMemory-len(f.tail), d.blocks+1
	if len(d.folders) == 1 && size < 2*blockBytes {
		f.tail = f.tail[:0]
	} else {
		f.tail = nil
	}
	return nil
}

// Seal stages a file for each folder.
func (d *draft) Seal(ctx context.Context) ([]byte, error) {
	select {
	case d.lake.writers <- struct{}{}:
		defer func() { <-d.lake.writers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	token := strings.ToLower(d.id.Token)
	r := receipt{
		Version: version, Number: d.id.Number, Token: token,
		Staging: fmt.Sprintf("%s/%s-%d", d.lake.home, d.id.Journal, d.id.Partition),
		Name:    fmt.Sprintf("part-%.100s-%d-%012d-%.13s", d.lake.topic, d.id.Partition, d.id.Offset, token),
	}
	for i, f := range d.folders {
		r.Folders = append(r.Folders, f.path)
		if err := d.lake.files.create(ctx, r.staged(i), func(out io.Writer) error { return d.writeFile(ctx, out, f) }); err != nil {
			return nil, err
		}
	}
	return json.Marshal(r)
}

func (d *draft) writeFile(ctx context.Context, out io.Writer, f *folderRows) error {
	w := d.lake.schema.NewWriter(out, d.lake.writerMemory)
	var rows []byte
	for _, b := range f.spooled {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		rows = append(rows[:0], make([]byte, b.size)...)
		if _, err := d.spool.ReadAt(rows, b.offset); err != nil {
			return fmt.Errorf("reading rows from the local disk: %w", err)
		}
		if err := w.Write(rows); err != nil {
			return err
		}
	}
	if err := w.Write(f.tail); err != nil {
		return err
	}
	return w.Close()
}

func (d *draft) Close() {
	d.lake.openDrafts.Add(-1)
	if d.spool != nil {
		closeScratch(d.spool)
	}
}

// createScratch returns a file that, except on Windows, has no name, and so goes with the process.
func createScratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "parquet-")
	if err != nil {
		return nil, fmt.Errorf("keeping rows on the local disk (see --state-dir): %w", err)
	}
	os.Remove(file.Name())
	return file, nil
}

func closeScratch(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}
