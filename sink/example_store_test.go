package sink_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/sink"
)

// A folder gets text files, with a line for each record. Readers list *.txt.
type folder string

type draft struct{ file *os.File }

func (f folder) Begin(_ context.Context, name string) (sink.Draft[string, string], error) {
	file, err := os.Create(filepath.Join(string(f), name+".staged"))
	return draft{file}, err
}

func (d draft) Add(_ context.Context, r processor.Record[string, string]) (full bool, err error) {
	if strings.Contains(r.Value, "\n") {
		return false, sink.BadRecord(r.Offset, errors.New("a note must be one line"))
	}
	_, err = fmt.Fprintln(d.file, r.Value)
	return false, err
}

func (d draft) Seal(context.Context) (receipt []byte, err error) {
	return []byte(strings.TrimSuffix(filepath.Base(d.file.Name()), ".staged")), d.file.Sync()
}

func (d draft) Close() { d.file.Close() }

func (f folder) Publish(_ context.Context, receipt []byte) error {
	path := filepath.Join(string(f), string(receipt))
	err := os.Rename(path+".staged", path+".txt")
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(path + ".txt") // It was published before.
	}
	return err
}

func ExampleToStore() {
	processor.Main(processor.Named("notes"), sink.ToStore(sink.StoreOptions{}, notes, folder("/data/notes")))
}
