// Package protobuf is the codec for Protocol Buffers in a schema registry's wire format. Package registry says how
// it fails.
package protobuf

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lockstep-streams/lockstep/processor/codec"
	plain "github.com/lockstep-streams/lockstep/processor/codec/protobuf"
	"github.com/lockstep-streams/lockstep/processor/codec/registry"
	"github.com/lockstep-streams/lockstep/processor/codec/registry/internal/wire"
)

// maxNesting is how deep within other messages a message may be declared.
const maxNesting = 100

// Codec returns the codec of a generated message type, as in Codec[*pb.Payment](subject). The subject's schema is
// the .proto file from which the type was generated. Every value is read as that type, whichever message of its
// writer's file it names.
func Codec[M proto.Message](subject registry.Subject) (codec.Codec[M], error) {
	format, err := wire.New(subject, sr.TypeProtobuf, wire.Unread)
	if err != nil {
		return nil, err
	}
	var message M
	return framed[M]{format, indexOf(message.ProtoReflect().Descriptor()), plain.Codec[M]()}, nil
}

// indexOf returns the path to a message from the top of its file.
func indexOf(d protoreflect.Descriptor) (index []int) {
	for ; d.Parent() != nil; d = d.Parent() {
		index = append(index, d.Index())
	}
	slices.Reverse(index)
	return index
}

type framed[M proto.Message] struct {
	format *wire.Format[struct{}]
	index  []int
	plain  codec.Codec[M]
}

func (f framed[M]) Append(dst []byte, m M) ([]byte, error) {
	dst, err := f.format.Append(dst, f.index)
	if err != nil {
		return dst, err
	}
	return f.plain.Append(dst, m)
}

func (f framed[M]) Decode(src []byte) (none M, err error) {
	if _, src, err = f.format.Cut(src); err != nil {
		return none, err
	}
	if _, src, err = new(sr.ConfluentHeader).DecodeIndex(src, maxNesting); err != nil {
		return none, fmt.Errorf("malformed message index: %w", err)
	}
	return f.plain.Decode(src)
}
