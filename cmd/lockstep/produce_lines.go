package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// splitLines passes on every line that is not blank.
func (f *inputFormat) splitLines(text io.Reader, each rowFunc) error {
	isFirst := true
	err := textfile.Lines(text, f.maxRowBytes(), func(number int, line []byte) error {
		if f.name != formatText && !json.Valid(line) {
			return fmt.Errorf("line %d is not JSON: %w (%s)", number, json.Unmarshal(line, new(json.RawMessage)), adviseOn(line, isFirst))
		}
		if err := each(number, line); err != nil {
			if isFirst && bytes.TrimSpace(line)[0] == '[' && f.name != formatText {
				return fmt.Errorf("%w (%s)", err, adviceOnArrays)
			}
			return err
		}
		isFirst = false
		return nil
	})
	number, tooLong := errors.AsType[textfile.LongLineError](err)
	switch {
	case !tooLong:
		return err
	case isFirst && f.name != formatText:
		return fmt.Errorf("line %d %w (%s)", int(number), f.tooLarge(), adviceOnArrays)
	}
	return fmt.Errorf("line %d %w", int(number), f.tooLarge())
}

const adviceOnArrays = "to send each element of a JSON array, pass --format array"

// adviseOn names the form that a file seems to have, given a line of it that is not JSON.
func adviseOn(line []byte, isFirst bool) string {
	line = bytes.TrimSpace(line)
	switch {
	case bytes.IndexByte(line, '\r') >= 0:
		return "some lines end in CR and others in LF: save the file with one kind"
	case string(line) == "{":
		return "each value must be on one line: `jq -c .` does that"
	case !isFirst || line[0] == '{':
	case line[0] == '[':
		return adviceOnArrays
	case bytes.IndexByte(line, '\t') >= 0:
		return "for tab-separated values pass --format tsv, and for plain text --text"
	case bytes.ContainsAny(line, ",;"):
		return "for CSV pass --format csv, and for plain text --text"
	}
	return "each line must be one JSON value, unless you pass --text"
}
