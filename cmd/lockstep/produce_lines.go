package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// A lineFormat says how lines become records.
type lineFormat struct {
	keyField string
	text     bool
	maxBytes int // of key and value together
}

var jsonObject = codec.JSON[map[string]json.RawMessage]()

// scan calls each for every line that is not blank. The value is valid only during the call.
func (f lineFormat) scan(in io.Reader, each func(key, value []byte) error) error {
	// Without a mark the bytes pass unchanged, so that text in another encoding is refused and not mangled.
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 0, 64<<10), f.maxBytes+len("\r\n"))
	number := 1
	for ; lines.Scan() && lines.Err() == nil; number++ { // after a failed read, the last line is a fragment
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")) // files that were concatenated keep their marks
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		key, err := f.parse(line)
		if err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
		if err := each(key, line); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d %w", number, f.tooLarge())
	}
	return lines.Err()
}

// parse checks a line and returns its key. An error continues the words "line N".
func (f lineFormat) parse(line []byte) (key []byte, err error) {
	switch {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return nil, errors.New("is not UTF-8 text (save the file as UTF-8)")
	case f.keyField != "":
		key, err = f.key(line)
	case !f.text && !json.Valid(line):
		err = fmt.Errorf("%w (each line must be one JSON value, unless you pass --text)", notJSON(line))
	}
	if err == nil && len(key)+len(line) > f.maxBytes {
		err = f.tooLarge()
	}
	return key, err
}

func (f lineFormat) key(line []byte) ([]byte, error) {
	fields, err := jsonObject.Decode(line)
	if err != nil && !json.Valid(line) {
		return nil, fmt.Errorf("%w (each line must be one JSON object)", notJSON(line))
	}
	switch field := fields[f.keyField]; {
	case fields == nil:
		return nil, errors.New("is not a JSON object, which --key needs")
	case field == nil:
		return nil, fmt.Errorf("has no field %q to be its key", f.keyField)
	case field[0] == '"':
		var text string
		err := json.Unmarshal(field, &text)
		return append([]byte{}, text...), err
	case field[0] == '-' || ('0' <= field[0] && field[0] <= '9'):
		return field, nil
	default:
		return nil, fmt.Errorf("has %.40q in field %q, where a key needs a string or a number", field, f.keyField)
	}
}

func notJSON(line []byte) error {
	return fmt.Errorf("is not JSON: %w", json.Unmarshal(line, new(json.RawMessage)))
}

func (f lineFormat) tooLarge() error {
	return fmt.Errorf("is too large: key and value may take %d bytes (see the topic's max.message.bytes)", f.maxBytes)
}
