package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A lineInput is the text that lockstep produce reads twice: to check it, and to send it.
type lineInput struct {
	name    string
	first   io.Reader // the first reading
	file    *os.File  // holds the text for the second, from start
	start   int64
	size    int64 // -1 for a pipe that has not been checked yet
	typed   bool
	cleanup []func()
}

func openInput(stdin io.Reader, path []string) (*lineInput, error) {
	in := &lineInput{name: "standard input", first: stdin, size: -1}
	if len(path) > 0 && path[0] != "-" {
		file, err := os.Open(path[0])
		if err != nil {
			return nil, err
		}
		in.name, in.first, in.cleanup = path[0], file, []func(){func() { file.Close() }}
	}
	if file, ok := in.first.(*os.File); ok {
		in.typed = term.IsTerminal(int(file.Fd()))
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			in.start, _ = file.Seek(0, io.SeekCurrent) // a shell may have read a heading from it
			in.file, in.size = file, info.Size()-in.start
			return in, nil
		}
	}
	spool, err := os.CreateTemp("", "lockstep-produce-")
	if err != nil {
		in.Close()
		return nil, fmt.Errorf("keep %s in a temporary file: %w", in.name, err)
	}
	os.Remove(spool.Name()) // where an open file can be removed, not even kill -9 leaves it behind
	in.cleanup = append(in.cleanup, func() { spool.Close(); os.Remove(spool.Name()) })
	in.first, in.file = io.TeeReader(in.first, spool), spool
	return in, nil
}

func (in *lineInput) Close() {
	for _, clean := range in.cleanup {
		clean()
	}
}

// check reads the input to its end, or to its first bad line.
func (in *lineInput) check(ctx context.Context, format lineFormat, messages io.Writer) error {
	bar := in.progress(messages, "checking")
	defer bar.Clear() //nolint:errcheck // only a progress bar
	checked := make(chan error, 1)
	// A read from a pipe cannot be cancelled. If it is abandoned, the process is about to exit.
	go func() {
		checked <- format.scan(io.TeeReader(in.first, bar), func(_, _ []byte) error { return ctx.Err() })
	}()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case err := <-checked:
		if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
	}
	end, err := in.file.Seek(0, io.SeekCurrent)
	in.size = end - in.start
	return err
}

// replay reads what check has read.
func (in *lineInput) replay(format lineFormat, messages io.Writer, each func(key, value []byte) error) error {
	bar := in.progress(messages, "sending ")
	defer bar.Clear() //nolint:errcheck // only a progress bar
	text := &io.LimitedReader{R: io.NewSectionReader(in.file, in.start, in.size), N: in.size}
	if err := format.scan(io.TeeReader(text, bar), each); err != nil {
		return err
	}
	if text.N > 0 {
		return fmt.Errorf("%s shrank while it was being sent", in.name)
	}
	return nil
}

// A progressBar counts the bytes written to it.
type progressBar struct{ *progressbar.ProgressBar }

// Write hides the bar's complaint about a file that grew.
func (b progressBar) Write(p []byte) (int, error) {
	_ = b.Add(len(p))
	return len(p), nil
}

func (in *lineInput) progress(messages io.Writer, doing string) progressBar {
	if in.typed || !onTerminal(messages) {
		messages = io.Discard
	}
	return progressBar{progressbar.NewOptions64(in.size,
		progressbar.OptionSetWriter(messages),
		progressbar.OptionSetVisibility(messages != io.Discard),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionSetRenderBlankState(true), // starts the clock
		progressbar.OptionShowBytes(true),
		progressbar.OptionSetWidth(24),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

func onTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
