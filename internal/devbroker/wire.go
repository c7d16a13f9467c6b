package devbroker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxProduceBytes is Kafka's default for socket.request.max.bytes.
	maxProduceBytes = 100 << 20
	// maxRequestBytes bounds all other requests, which can decode to a hundred times their size.
	maxRequestBytes = 2 << 20

	sizeBytes = 4
	// preambleBytes holds the size, the API key, the version and the correlation id.
	preambleBytes = sizeBytes + 8
)

var errRefused = errors.New("request refused")

// A request is a frame and what it decodes to.
type request struct {
	frame       []byte
	correlation int32
	clientID    string
	body        kmsg.Request
}

// readRequest judges a request by its first bytes, and only then reads and decodes the rest.
func readRequest(r io.Reader, served *apis) (request, error) {
	frame := make([]byte, preambleBytes)
	if _, err := io.ReadFull(r, frame[:sizeBytes]); err != nil {
		return request{}, err
	}
	size := int64(binary.BigEndian.Uint32(frame))
	if size < preambleBytes-sizeBytes || size > maxProduceBytes {
		return request{}, fmt.Errorf("%w: a size of %d bytes (the limit is %d): is this a Kafka client, without TLS?", errRefused, size, maxProduceBytes)
	}
	if _, err := io.ReadFull(r, frame[sizeBytes:]); err != nil {
		return request{}, err
	}
	preamble := kbin.Reader{Src: frame[sizeBytes:]}
	key, version, correlation := kmsg.Key(preamble.Int16()), preamble.Int16(), preamble.Int32()
	if key != kmsg.Produce && size > maxRequestBytes {
		return request{}, fmt.Errorf("%w: %s of %d bytes: the limit is %d", errRefused, key.Name(), size, maxRequestBytes)
	}
	supported := served.supports(key, version)
	if !supported && key != kmsg.ApiVersions {
		return request{}, fmt.Errorf("%w: API %d (%s) version %d is not served", errRefused, key, key.Name(), version)
	}
	frame, err := readUpTo(r, frame, sizeBytes+int(size))
	if err != nil {
		return request{}, err
	}
	req := request{frame: frame, correlation: correlation, body: key.Request()}
	req.body.SetVersion(version)
	if !supported {
		return req, nil // a client that is too new is told which ApiVersions to send
	}
	if err := req.decode(); err != nil {
		return request{}, fmt.Errorf("%w: malformed %s: %w", errRefused, key.Name(), err)
	}
	return req, nil
}

// readUpTo grows buf as bytes arrive, so that claiming a large size costs the sender and not the broker.
func readUpTo(r io.Reader, buf []byte, size int) ([]byte, error) {
	for len(buf) < size {
		have := len(buf)
		step := min(size-have, max(7*have, 256<<10))
		buf = slices.Grow(buf, step)[:have+step]
		if _, err := io.ReadFull(r, buf[have:]); err != nil {
			return nil, err
		}
	}
	return buf, nil
}

func (req *request) decode() error {
	r := kbin.Reader{Src: req.frame[preambleBytes:]}
	if id := r.NullableString(); id != nil {
		req.clientID = *id
	}
	if req.body.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := r.Complete(); err != nil {
		return err
	}
	if req.body.Key() == int16(kmsg.Produce) {
		if err := checkProduceCounts(r, req.body.GetVersion()); err != nil {
			return err
		}
	}
	return req.body.ReadFrom(r.Src)
}

func readResponse(r io.Reader, buf []byte) ([]byte, error) {
	buf, err := readUpTo(r, buf[:0], sizeBytes)
	if err != nil {
		return nil, err
	}
	return readUpTo(r, buf, sizeBytes+int(binary.BigEndian.Uint32(buf)))
}

func encodeRequest(req kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, correlation)
}

// responseHeaderSize counts the size, the correlation id and the empty tags that ApiVersions never has.
func responseHeaderSize(resp kmsg.Response) int {
	if resp.IsFlexible() && resp.Key() != int16(kmsg.ApiVersions) {
		return sizeBytes + 5
	}
	return sizeBytes + 4
}

func encodeResponse(resp kmsg.Response, correlation int32) []byte {
	frame := resp.AppendTo(make([]byte, responseHeaderSize(resp), 128))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	binary.BigEndian.PutUint32(frame[sizeBytes:], uint32(correlation))
	return frame
}
