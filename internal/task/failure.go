package task

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
)

// Verdict is what an error from a call leads to. A later one outranks an earlier one.
type Verdict int

// The verdicts.
const (
	Bad      Verdict = iota // the record's fault: the job's policy decides
	Rejected                // always a dead letter
	Passing                 // tried again after a pause
	Fatal                   // never the record's fault: the job stops
)

type judged struct {
	error
	verdict Verdict
}

func (j judged) Unwrap() error { return j.error }

// Judge attaches a verdict to an error.
func Judge(verdict Verdict, err error) error { return judged{err, verdict} }

// VerdictOf returns the verdict attached to err, or Bad.
func VerdictOf(err error) Verdict {
	j, _ := errors.AsType[judged](err)
	return j.verdict
}

// panicked turns a recovered panic into an error of one line, which names the place.
func panicked(value any) error {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Errorf("panic at %s:%d: %v", frame.File, frame.Line, value)
		}
	}
}
