// Package textfile reads text as editors save it: in UTF-8 or UTF-16, with or without a byte order mark, and with any line ends.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Open opens a file that a user has named. The name - stands for the given standard input.
func Open(name string, stdin io.Reader) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(stdin), nil
	}
	return os.Open(name)
}

const (
	// ByteOrderMark is what some editors put before a text.
	ByteOrderMark = "\ufeff"
	// ReadAhead is how far one may peek into what [Decode] returns.
	ReadAhead = 64 << 10
)

// ErrNotText continues the words "line N".
var ErrNotText = errors.New("is not UTF-8 text, or holds a NUL byte (save the file as UTF-8)")

// IsText reports whether b is UTF-8 without a NUL byte.
func IsText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// Decode reads UTF-8, or UTF-16 that has a byte order mark. Without a mark the bytes pass unchanged, so that text
// in another encoding is refused and not mangled.
func Decode(in io.Reader) *bufio.Reader {
	decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	return bufio.NewReaderSize(transform.NewReader(decoded, new(carriageReturns)), ReadAhead)
}

// carriageReturns makes a line feed of each lone CR, if the first line ends in one. In any other text, a CR is data.
type carriageReturns struct{ decided, endLines bool }

func (c *carriageReturns) Reset() { *c = carriageReturns{} }

func (c *carriageReturns) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	n := copy(dst, src)
	for i := 0; i < n && (!c.decided || c.endLines); i++ {
		if src[i] != '\r' && src[i] != '\n' {
			continue
		}
		isLast := i+1 == len(src)
		if src[i] == '\r' && isLast && !atEOF {
			return i, i, transform.ErrShortSrc
		}
		loneCR := src[i] == '\r' && (isLast || src[i+1] != '\n')
		if !c.decided {
			c.decided, c.endLines = true, loneCR
		}
		if loneCR {
			dst[i] = '\n'
		}
	}
	if n < len(src) {
		err = transform.ErrShortDst
	}
	return n, n, err
}

// LongLineError is the number of a line that is longer than its reader allows.
type LongLineError int

func (e LongLineError) Error() string { return fmt.Sprintf("line %d is too long", int(e)) }

// Lines visits every line that is not blank, with its number. The line is valid only during the call.
func Lines(text io.Reader, maxBytes int, visit func(number int, line []byte) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 0, ReadAhead), maxBytes)
	number := 1
	for ; lines.Scan() && lines.Err() == nil; number++ { // After a failed read, the last line is a fragment.
		line := bytes.TrimPrefix(lines.Bytes(), []byte(ByteOrderMark)) // Files that were concatenated keep their marks.
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if !IsText(line) {
			return fmt.Errorf("line %d %w", number, ErrNotText)
		}
		if err := visit(number, line); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return LongLineError(number)
	}
	return lines.Err()
}
