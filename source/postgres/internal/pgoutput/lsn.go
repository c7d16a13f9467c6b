package pgoutput

import (
	"fmt"
	"strconv"
	"strings"
)

// LSN is a place in PostgreSQL's write-ahead log.
type LSN uint64

// String returns the place as PostgreSQL prints it.
func (l LSN) String() string { return string(l.Append(nil)) }

// Append appends what String returns.
func (l LSN) Append(dst []byte) []byte { return fmt.Appendf(dst, "%X/%X", uint32(l>>32), uint32(l)) }

// MarshalText implements [encoding.TextMarshaler].
func (l LSN) MarshalText() ([]byte, error) { return l.Append(nil), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// ParseLSN reads what String returns.
func ParseLSN(text string) (LSN, error) {
	highText, lowText, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%.40q is no place in PostgreSQL's log", text)
	}
	return LSN(high<<32 | low), nil
}
