package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// splitArray passes on each element of a JSON array, on one line.
func (f *inputFormat) splitArray(text io.Reader, each rowFunc) error {
	limiter := &rowLimiter{in: text, limit: f.maxRowBytes()}
	decoder := json.NewDecoder(limiter)
	if opening, err := decoder.Token(); opening != json.Delim('[') {
		return withCause("the text is not a JSON array (for one value a line, pass --format jsonl)", err)
	}
	number := 1
	for ; decoder.More(); number++ {
		var element json.RawMessage
		switch err := decoder.Decode(&element); {
		case errors.Is(err, errEndless):
			return fmt.Errorf("element %d %w", number, f.tooLarge())
		case err != nil:
			return fmt.Errorf("element %d is not JSON: %w", number, err)
		case !textfile.IsText(element):
			return fmt.Errorf("element %d %w", number, textfile.ErrNotText)
		}
		if err := each(number, compactJSON(element)); err != nil {
			return err
		}
		limiter.nextRow()
	}
	if closing, err := decoder.Token(); closing != json.Delim(']') {
		return withCause(fmt.Sprintf("the array is not closed after element %d", number-1), err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return withCause("more text follows the array (for one value a line, pass --format jsonl)", err)
	}
	return nil
}

func withCause(message string, cause error) error {
	if cause == nil || errors.Is(cause, io.EOF) {
		return errors.New(message)
	}
	return fmt.Errorf("%s: %w", message, cause)
}
