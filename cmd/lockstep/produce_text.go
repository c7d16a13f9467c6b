package main

import (
	"bufio"
	"errors"
	"io"

	"github.com/lockstep-streams/lockstep/internal/textfile"
)

// peek returns the start of the text. If that fails, the error comes again with the next read.
func peek(text *bufio.Reader) []byte {
	start, _ := text.Peek(textfile.ReadAhead)
	return start
}

var errEndless = errors.New("a row does not end")

// A rowLimiter keeps a parser from holding a whole file in memory, in search of the end of one row.
type rowLimiter struct {
	in          io.Reader
	limit, used int
}

func (l *rowLimiter) Read(p []byte) (int, error) {
	if l.used > l.limit {
		return 0, errEndless
	}
	n, err := l.in.Read(p[:min(len(p), textfile.ReadAhead)])
	l.used += n
	return n, err
}

func (l *rowLimiter) nextRow() { l.used = 0 }
