package main

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// The values of --format.
const (
	formatLines   = "jsonl"
	formatArray   = "array"
	formatCSV     = "csv"
	formatTSV     = "tsv"
	formatText    = "text"
	formatRecords = "records"
	// formatJSONFile is that of a file named *.json, a name that people give to both an array and JSON Lines.
	formatJSONFile = ".json"
)

var formatNames = []string{formatLines, formatArray, formatCSV, formatTSV, formatText, formatRecords}

// headerOverhead is the most that a header takes beside its key and value.
const headerOverhead = 10

// An inputFormat says how text becomes records. The text holds rows: lines, the elements of an array, or rows of CSV.
type inputFormat struct {
	name  string
	table csvTable

	keyField   string
	timestamp  timestampField
	headers    []kgo.RecordHeader
	tombstones bool
	maxBytes   int // of key, value and headers together
}

// A rowFunc takes a row, which is valid only during the call, and the number by which the user can find it.
type rowFunc func(number int, row []byte) error

func formatOfFile(path string) string {
	switch extension := strings.ToLower(filepath.Ext(path)); extension {
	case ".csv", ".tsv":
		return extension[1:]
	case ".json":
		return formatJSONFile
	}
	return formatLines
}

func (f *inputFormat) isTable() bool { return f.name == formatCSV || f.name == formatTSV }

// scan calls each with a record of its own for every row.
func (f *inputFormat) scan(in io.Reader, each func(*kgo.Record) error) error {
	text := textfile.Decode(in)
	noun, split := "line", f.splitLines
	switch {
	case f.isTable():
		split = f.splitCSV
	case f.name == formatArray, f.name == formatJSONFile && bytes.HasPrefix(bytes.TrimSpace(peek(text)), []byte("[")):
		noun, split = "element", f.splitArray
	}
	return split(text, func(number int, row []byte) error {
		record, err := f.record(row)
		if err != nil {
			return fmt.Errorf("%s %d %w", noun, number, err)
		}
		return each(record)
	})
}

// record makes a record of a row. An error continues the words "line N".
func (f *inputFormat) record(row []byte) (r *kgo.Record, err error) {
	switch {
	case f.name == formatRecords:
		if r, err = parseJSONRecord(row); err != nil {
			return nil, fmt.Errorf("is not a record as `consume --json` prints it: %w", err)
		}
	case f.name == formatText && f.tombstones:
		r = &kgo.Record{Key: bytes.Clone(row)}
	default:
		r = &kgo.Record{Value: bytes.Clone(row)}
		if err := f.takeFields(r); err != nil {
			return nil, err
		}
	}
	if f.tombstones {
		r.Value = nil
	}
	r.Headers = append(r.Headers, f.headers...)
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	if size > f.maxBytes {
		return nil, f.tooLarge()
	}
	return r, nil
}

// maxRowBytes bounds the text of a row. Escapes and indentation make it longer than its record.
func (f *inputFormat) maxRowBytes() int { return 8*f.maxBytes + 2*textfile.ReadAhead }

func (f *inputFormat) tooLarge() error {
	return fmt.Errorf("is too large: key, value and headers may take %d bytes (see the topic's max.message.bytes)", f.maxBytes)
}
