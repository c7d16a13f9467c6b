package repair

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// LetterID is a letter's place in the dead letter topic.
type LetterID struct {
	Partition int32
	Offset    int64
}

func (id LetterID) String() string { return fmt.Sprintf("%d@%d", id.Partition, id.Offset) }

// ParseLetterID undoes String.
func ParseLetterID(text string) (LetterID, error) {
	before, after, _ := strings.Cut(strings.TrimSpace(text), "@")
	partition, partitionErr := strconv.ParseUint(before, 10, 31)
	offset, offsetErr := strconv.ParseUint(after, 10, 62)
	if errors.Join(partitionErr, offsetErr) != nil {
		return LetterID{}, fmt.Errorf("%.80q is no letter's id: write it as the list of letters does, such as 0@17", text)
	}
	return LetterID{int32(partition), int64(offset)}, nil
}

// Selection chooses the dead letters that meet all of its conditions. The zero value chooses every letter.
type Selection struct {
	IDs   []LetterID
	Stage string
	// Error is a part of the letter's error, or of its [ErrorPattern].
	Error string
	// Since and Until bound when it failed. Until itself is left out.
	Since, Until time.Time
	// Key reports whether a letter has the key that is wanted.
	Key func(*DeadLetter) bool
}

// everything reports whether the selection has no condition.
func (s Selection) everything() bool {
	return len(s.IDs) == 0 && s.Stage == "" && s.Error == "" && s.Since.IsZero() && s.Until.IsZero() && s.Key == nil
}

func (s Selection) has(d *DeadLetter) bool {
	switch {
	case len(s.IDs) > 0 && !slices.Contains(s.IDs, d.ID):
	case s.Stage != "" && d.Letter.Stage != s.Stage:
	case d.FailedAt.Before(s.Since), !s.Until.IsZero() && !d.FailedAt.Before(s.Until):
	case s.Key != nil && !s.Key(d):
	default:
		return s.hasError(d.Cause())
	}
	return false
}

// hasError also takes an error as a terminal has shown it, so that it can be copied from there.
func (s Selection) hasError(cause string) bool {
	holds := func(text string) bool { return strings.Contains(termtext.Safe(text), termtext.Safe(s.Error)) }
	return s.Error == "" || holds(cause) || holds(ErrorPattern(cause))
}

// within cuts a partition's log down to what can hold the chosen letters.
func (s Selection) within(partition int32, log fetch.Span) fetch.Span {
	if len(s.IDs) == 0 {
		return log
	}
	chosen := fetch.Span{Start: log.End, End: log.Start}
	for _, id := range s.IDs {
		if id.Partition == partition {
			chosen = fetch.Span{Start: min(chosen.Start, id.Offset), End: max(chosen.End, id.Offset+1)}
		}
	}
	return fetch.Span{Start: max(log.Start, chosen.Start), End: min(log.End, chosen.End)}
}

var (
	quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\B'(?:[^'\\]|\\.)*'\B`)
	// numbered matches a word with a digit in it, such as a number, an id, an address or a time.
	numbered = regexp.MustCompile(`[\pL_-]*\d[\pL\d_-]*(?:[.:+]\d[\pL\d_-]*)*`)
)

// ErrorPattern is an error without what differs from record to record: a quotation becomes "*", and a word with
// a digit becomes #.
func ErrorPattern(cause string) string {
	return numbered.ReplaceAllString(quotation.ReplaceAllString(cause, `"*"`), "#")
}
