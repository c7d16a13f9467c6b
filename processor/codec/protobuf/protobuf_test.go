package protobuf_test

import (
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockstep-streams/lockstep/processor/codec/protobuf"
)

func TestMessageOutlivesItsBuffer(t *testing.T) {
	c := protobuf.Codec[*wrapperspb.BytesValue]()
	encoded, err := c.Append([]byte("kept"), wrapperspb.Bytes([]byte("abc")))
	if err != nil || string(encoded) != "kept\x0a\x03abc" {
		t.Fatalf("encoded %q, %v", encoded, err)
	}
	decoded, err := c.Decode(encoded[len("kept"):])
	clear(encoded)
	if err != nil || string(decoded.GetValue()) != "abc" {
		t.Errorf("decoded %v, %v", decoded, err)
	}
}

func TestEmptyMessageIsNotNull(t *testing.T) {
	c := protobuf.Codec[*wrapperspb.Int64Value]()
	if encoded, err := c.Append(nil, wrapperspb.Int64(0)); err != nil || encoded == nil {
		t.Errorf("encoded %#v, %v", encoded, err)
	}
	if decoded, err := c.Decode([]byte{}); err != nil || decoded == nil {
		t.Errorf("decoded %#v, %v", decoded, err)
	}
}

func TestTruncatedMessageIsRefused(t *testing.T) {
	if m, err := protobuf.Codec[*wrapperspb.StringValue]().Decode([]byte("\x0a\x05abc")); err == nil {
		t.Errorf("decoded %v", m)
	}
}
