package codec

import "bytes"

// String stores a string as its bytes, as Kafka's StringSerializer does for UTF-8. It does not validate them.
var String Codec[string] = stringCodec{}

// Bytes stores bytes as they are. Decoding copies them, and keeps nil and empty distinct.
var Bytes Codec[[]byte] = bytesCodec{}

type stringCodec struct{}

func (stringCodec) Append(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }
func (stringCodec) Decode(src []byte) (string, error)           { return string(src), nil }

type bytesCodec struct{}

func (bytesCodec) Append(dst, v []byte) ([]byte, error) {
	if dst == nil {
		// Appending nothing to nil gives nil, which would turn an empty value into a tombstone.
		return bytes.Clone(v), nil
	}
	return append(dst, v...), nil
}

func (bytesCodec) Decode(src []byte) ([]byte, error) { return bytes.Clone(src), nil }
