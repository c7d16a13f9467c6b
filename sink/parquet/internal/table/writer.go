package table

import (
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
)

const smallestPage, largestPage = 4 << 10, 256 << 10

// compression is shared, since it pools its encoders.
var compression = &zstd.Codec{Level: zstd.SpeedFastest}

// A Writer makes one file.
type Writer struct {
	columns []Column
	file    *parquet.GenericWriter[any]
	values  [][]parquet.Value // by column

	groupBytes, groupStart int64
}

// NewWriter returns one that holds about so much memory, which decides the size of row groups.
func (s *Schema) NewWriter(out io.Writer, memory int64) *Writer {
	// Each column fills a page of its own, and those together get a quarter.
	pageBytes := min(max(int(memory)/4/len(s.columns), smallestPage), largestPage)
	file := parquet.NewGenericWriter[any](out, s.parquet, parquet.Compression(compression), parquet.PageBufferSize(pageBytes),
		// Every reader knows these.
		parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	return &Writer{columns: s.columns, file: file, values: make([][]parquet.Value, len(s.columns)), groupBytes: memory * 3 / 4}
}

// Write adds whole rows, as [Schema.Append] has made them.
func (w *Writer) Write(rows []byte) error {
	if len(rows) == 0 {
		return nil
	}
	for len(rows) > 0 {
		column, n := binary.Uvarint(rows)
		repetition, definition := rows[n], rows[n+1]
		rows = rows[n+2:]
		var value parquet.Value
		if c := &w.columns[column]; definition == c.defined {
			size, n := binary.Uvarint(rows)
			value, rows = c.kind.Value(rows[n:n+int(size)]), rows[n+int(size):]
		}
		w.values[column] = append(w.values[column], value.Level(int(repetition), int(definition), int(column)))
	}
	for i, column := range w.file.ColumnWriters() {
		if _, err := column.WriteRowValues(w.values[i]); err != nil {
			return err
		}
		w.values[i] = w.values[i][:0]
	}
	if w.file.Size()-w.groupStart < w.groupBytes {
		return nil
	}
	err := w.file.Flush()
	w.groupStart = w.file.Size()
	return err
}

// Close writes the file's end.
func (w *Writer) Close() error { return w.file.Close() }
