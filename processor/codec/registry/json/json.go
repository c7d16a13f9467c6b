// Package json is the codec for JSON in a schema registry's wire format. Package registry says how it fails.
package json

import (
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/codec/registry"
	"github.com/lockstep-streams/lockstep/processor/codec/registry/internal/wire"
)

// Codec returns a codec that follows [codec.JSON]. The subject's schema is a JSON Schema. It labels what is written,
// and values are not validated against it.
func Codec[T any](subject registry.Subject) (codec.Codec[T], error) {
	format, err := wire.New(subject, sr.TypeJSON, wire.Unread)
	if err != nil {
		return nil, err
	}
	return framed[T]{format, codec.JSON[T]()}, nil
}

type framed[T any] struct {
	format *wire.Format[struct{}]
	plain  codec.Codec[T]
}

func (f framed[T]) Append(dst []byte, v T) ([]byte, error) {
	dst, err := f.format.Append(dst, nil)
	if err != nil {
		return dst, err
	}
	return f.plain.Append(dst, v)
}

func (f framed[T]) Decode(src []byte) (none T, err error) {
	if _, src, err = f.format.Cut(src); err != nil {
		return none, err
	}
	return f.plain.Decode(src)
}
