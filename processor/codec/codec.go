package codec

// A Codec encodes and decodes values of type T. It is safe for concurrent use.
type Codec[T any] interface {
	// Append appends the encoding of v to dst and returns the extended buffer. It does not keep dst.
	Append(dst []byte, v T) ([]byte, error)

	// Decode returns the value that src encodes. It neither changes nor keeps src, and the value shares no memory
	// with it.
	Decode(src []byte) (T, error)
}
