package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// A valuePrinter writes one line per record. A failed write is reported by the next Flush of out.
type valuePrinter struct {
	keys, raw bool
	terminal  bool
	out       *bufio.Writer
}

func (p *valuePrinter) start(out io.Writer) {
	p.out, p.terminal = bufio.NewWriterSize(out, 64<<10), onTerminal(out)
}

func (p *valuePrinter) print(key, value []byte) {
	if p.keys {
		p.field(key, '\t')
	}
	p.field(value, '\n')
}

// field writes text, and then end. The text must show neither end nor a line break.
func (p *valuePrinter) field(text []byte, end byte) {
	switch {
	case p.raw:
	case text == nil:
		text = []byte("null")
	case bytes.IndexByte(text, end) >= 0 || bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0:
		var compact bytes.Buffer
		if json.Compact(&compact, text) == nil {
			text = compact.Bytes()
		}
		fallthrough
	case p.terminal:
		text = []byte(termtext.Safe(string(text)))
	}
	_, _ = p.out.Write(text)
	_ = p.out.WriteByte(end)
}
