// Package jsonform shows what a codec has encoded as JSON, and encodes what a person has written as JSON.
//
// Neither direction loses anything in silence. Where JSON cannot say all that a value holds, [Shown] has its bytes too.
// JSON that says more than its type can hold is refused.
//
// A value's JSON is that of encoding/json, unless its codec has a method JSONForm: see [Typed].
package jsonform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Form is a codec without its type.
type Form interface {
	// Show fails only if the codec is unavailable or misconfigured.
	Show(encoded []byte) (Shown, error)
	// Parse never returns nil without an error.
	Parse(text []byte) (encoded []byte, err error)
	// Alike reports whether two encodings stand for the same.
	Alike(a, b []byte) bool
}

// Shown is a key or a value, for people.
type Shown struct {
	JSON json.RawMessage // on one line
	// Bytes is the encoding, if JSON alone would not bring it back.
	Bytes []byte
	// Damage says why it does not decode. JSON is then null.
	Damage error
}

var null = json.RawMessage("null")

// Values returns the form of a codec of values.
func Values[T any](c codec.Codec[T]) Form { return form[T]{codec: c} }

// Keys returns the form of a codec of stored keys. Those are alike only if their bytes are.
func Keys[T any](c codec.Codec[T]) Form { return form[T]{codec: c, byBytes: true} }

type form[T any] struct {
	codec   codec.Codec[T]
	byBytes bool
}

func (f form[T]) Show(encoded []byte) (Shown, error) {
	inexact := Shown{JSON: null, Bytes: append([]byte{}, encoded...)}
	value, err := f.decode(encoded)
	if isCodecsFault(err) {
		return Shown{}, err
	} else if err != nil {
		inexact.Damage = err
		return inexact, nil
	}
	typed := TypedOf(f.codec)
	text, err := typed.Marshal(value)
	if err != nil {
		// An Avro struct that lacks some of its schema's fields can still be looked at. NaN cannot.
		if text, err = marshal(value); err == nil {
			inexact.JSON = text
		}
		return inexact, nil
	}
	var line bytes.Buffer
	if err := json.Compact(&line, text); err != nil {
		return Shown{}, err
	}
	inexact.JSON = line.Bytes()
	back, err := typed.Unmarshal(text)
	exact := err == nil && typed.Equal(value, back)
	if exact && f.byBytes {
		again, err := f.codec.Append(nil, back)
		exact = err == nil && bytes.Equal(again, encoded)
	}
	if exact {
		return Shown{JSON: line.Bytes()}, nil
	}
	return inexact, nil
}

func (f form[T]) Parse(text []byte) (encoded []byte, err error) {
	defer func() { err = orPanic(err, recover()) }()
	given, err := readTree(text)
	if err != nil {
		return nil, err
	}
	typed := TypedOf(f.codec)
	value, err := typed.Unmarshal(text)
	if err != nil {
		return nil, err
	}
	if encoded, err = f.codec.Append([]byte{}, value); err != nil {
		return nil, err
	}
	// What the job could not read again would stop it.
	if value, err = f.codec.Decode(encoded); err != nil {
		return nil, fmt.Errorf("its codec does not read it back: %w", err)
	}
	if text, err = typed.Marshal(value); err != nil {
		return nil, err
	}
	kept, err := readTree(text)
	if err != nil {
		return nil, err
	}
	return encoded, checkKept(given, kept, "it")
}

func (f form[T]) Alike(a, b []byte) bool {
	if same := bytes.Equal(a, b); same || f.byBytes {
		return same
	}
	first, firstErr := f.decode(a)
	second, secondErr := f.decode(b)
	return firstErr == nil && secondErr == nil && TypedOf(f.codec).Equal(first, second)
}

// decode takes a codec's panic for what it says of the bytes, as a task does.
func (f form[T]) decode(encoded []byte) (value T, err error) {
	defer func() { err = orPanic(err, recover()) }()
	return f.codec.Decode(encoded)
}

func orPanic(err error, cause any) error {
	if cause != nil {
		return fmt.Errorf("its codec panics: %v", cause)
	}
	return err
}

func isCodecsFault(err error) bool { return codec.IsUnavailable(err) || codec.IsMisconfigured(err) }

// ErrEdited means that JSON was changed, and the bytes beside it were not.
var ErrEdited = errors.New("it is not what the bytes beside it say")

// Take undoes [Form.Show]. If there are bytes they count, and any JSON beside them must agree.
func Take(f Form, text json.RawMessage, encoded []byte) ([]byte, error) {
	if encoded == nil {
		return f.Parse(text)
	}
	shown, err := f.Show(encoded)
	switch {
	case err != nil:
		return nil, err
	case shown.Damage != nil:
		return nil, fmt.Errorf("its bytes do not decode: %w", shown.Damage)
	case text != nil && !sameJSON(text, shown.JSON):
		return nil, ErrEdited
	}
	return encoded, nil
}
