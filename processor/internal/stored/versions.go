package stored

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Codec is codec.Codec, which this package cannot import.
type Codec[T any] interface {
	Append(dst []byte, v T) ([]byte, error)
	Decode(src []byte) (T, error)
}

// TwoForms is a codec that treats a job's state in another way than a topic.
type TwoForms[T any] interface {
	ForState() Codec[T]
}

// Converter is a TwoForms whose bytes differ too. It returns the stored form of a topic's value.
type Converter interface {
	ToState(src []byte) ([]byte, error)
}

// A tag is tagMark and one byte, the version. Version 1 is written without it, so declaring a second version rewrites
// nothing. A codec may write any bytes, so a value of version 1 that looks tagged does get a tag, which makes it
// unambiguous. That is why every stored value goes through [Versions], even if it has only one.
//
// No JSON, UTF-8, Protobuf or registry value starts with the mark, and its last six bytes were drawn at random.
const (
	tagMark = "\x07\xff\x9c\x4e\xd1\x3b\xa6\x82"
	tagSize = len(tagMark) + 1
)

func tagged(value []byte) bool {
	return len(value) >= tagSize && string(value[:len(tagMark)]) == tagMark
}

// ErrNewer is a value that a later release wrote. During a rolling upgrade that is nobody's fault.
var ErrNewer = errors.New("finish the upgrade, or declare that version here with codec.Downgrade")

// history is what a codec declares of its versions.
type history struct {
	forms   []Form // of version 1 and each that follows
	writes  int
	mistake error
}

// Versions is a codec that reads each version of a type, and writes one.
type Versions[T any] struct {
	history
	writer  Codec[T]
	readers []func([]byte) (T, error) // one for each form
}

// VersionsOf returns c if it has versions, and otherwise makes it version 1.
func VersionsOf[T any](c Codec[T]) *Versions[T] {
	if v, versioned := c.(*Versions[T]); versioned {
		return v
	}
	if two, differs := c.(TwoForms[T]); differs {
		c = two.ForState()
	}
	v := &Versions[T]{history: history{forms: []Form{FormOf(c)}, writes: 1}, writer: c}
	if c == nil {
		v.mistake = errors.New("a codec is nil")
	} else {
		v.readers = append(v.readers, c.Decode)
	}
	return v
}

// Upgrade is codec.Upgrade.
func Upgrade[Old, New any](version int, older Codec[Old], newer Codec[New], upgrade func(Old) (New, error)) *Versions[New] {
	earlier := VersionsOf(older)
	v := &Versions[New]{history: extend(earlier.history, version, newer, upgrade != nil), writer: newer}
	if v.mistake != nil {
		return v
	}
	for _, read := range earlier.readers {
		v.readers = append(v.readers, converting(read, upgrade, "upgrading to", version))
	}
	v.readers, v.writes = append(v.readers, newer.Decode), version
	return v
}

// Downgrade is codec.Downgrade.
func Downgrade[Old, New any](version int, older Codec[Old], newer Codec[New], downgrade func(New) (Old, error)) *Versions[Old] {
	v := *VersionsOf(older)
	v.history = extend(v.history, version, newer, downgrade != nil)
	if v.mistake == nil {
		v.readers = append(slices.Clip(v.readers), converting(newer.Decode, downgrade, "downgrading from", version))
	}
	return &v
}

func extend[T any](h history, version int, newer Codec[T], converts bool) history {
	_, nested := newer.(*Versions[T])
	switch {
	case h.mistake != nil:
	case version != len(h.forms)+1:
		h.mistake = fmt.Errorf("version %d is declared after version %d: keep every earlier version, and count up by one", version, len(h.forms))
	case version > math.MaxUint8:
		h.mistake = fmt.Errorf("a type has at most %d versions", math.MaxUint8)
	case newer == nil || !converts:
		h.mistake = fmt.Errorf("version %d needs a codec and a function", version)
	case nested:
		h.mistake = fmt.Errorf("the codec of version %d has versions of its own: put those before it", version)
	}
	h.forms = append(slices.Clip(h.forms), FormOf(newer))
	return h
}

func converting[From, To any](read func([]byte) (From, error), convert func(From) (To, error), doing string, version int) func([]byte) (To, error) {
	return func(src []byte) (to To, err error) {
		from, err := read(src)
		if err != nil {
			return to, err
		}
		// Left to itself, a panic would be blamed on whichever record happened to read the value.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			if err != nil {
				err = fmt.Errorf("%s version %d: %w", doing, version, err)
			}
		}()
		return convert(from)
	}
}

// Writer returns the Codec[T] of the version that is written. The method has no type parameter, so that packages
// outside can ask for it.
func (v *Versions[T]) Writer() any { return v.writer }

// Append implements [Codec].
func (v *Versions[T]) Append(dst []byte, value T) ([]byte, error) {
	if v.mistake != nil {
		return dst, v.mistake
	}
	if v.writes > 1 {
		return v.writer.Append(append(append(dst, tagMark...), byte(v.writes)), value)
	}
	encoded, err := v.writer.Append(dst, value)
	if err == nil && len(encoded) > len(dst) && tagged(encoded[len(dst):]) {
		encoded = slices.Insert(encoded, len(dst), []byte(tagMark+"\x01")...)
	}
	return encoded, err
}

// Decode implements [Codec].
func (v *Versions[T]) Decode(src []byte) (none T, err error) {
	version := 1
	if tagged(src) {
		version, src = int(src[tagSize-1]), src[tagSize:]
	}
	switch {
	case v.mistake != nil:
		return none, v.mistake
	case version == 0:
		return none, errors.New("it is tagged with version 0, which no release writes")
	case version > len(v.readers):
		return none, fmt.Errorf("it is of version %d, and this build reads up to version %d: %w", version, len(v.readers), ErrNewer)
	}
	return v.readers[version-1](src)
}
