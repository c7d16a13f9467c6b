package repair

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/when"
)

type targetKind int

const (
	toCommitted targetKind = iota
	toStart
	toEnd
	toTime
	toOffsets
	overGap
)

// Target is where a reset puts a job's inputs. The zero value is where the job's commit records say that they are.
type Target struct {
	kind    targetKind
	time    time.Time
	offsets []givenOffset
}

type givenOffset struct {
	topic     string // empty for the only input that is chosen
	partition int32
	offset    int64
}

// AcceptGap is the target that moves an offset only if it lies outside its partition, to the nearer end.
func AcceptGap() Target { return Target{kind: overGap} }

var givenPattern = regexp.MustCompile(`^(?:([A-Za-z0-9._-]+):)?(\d+)=(\d+)$`)

// ParseTarget reads start, end, committed, a time or an age, or a list of [TOPIC:]PARTITION=OFFSET with commas.
func ParseTarget(text string) (Target, error) {
	if kind, named := map[string]targetKind{"start": toStart, "end": toEnd, "committed": toCommitted}[text]; named {
		return Target{kind: kind}, nil
	}
	if at, err := when.Parse(text, time.Now()); err == nil {
		return Target{kind: toTime, time: at}, nil
	}
	t := Target{kind: toOffsets}
	for item := range strings.SplitSeq(text, ",") {
		match := givenPattern.FindStringSubmatch(strings.TrimSpace(item))
		if match == nil {
			return Target{}, fmt.Errorf("%.80q: use start, end, committed, offsets such as payments:0=120,payments:1=77, %s", item, when.Forms)
		}
		partition, partitionErr := strconv.ParseInt(match[2], 10, 32)
		offset, offsetErr := strconv.ParseInt(match[3], 10, 64)
		if errors.Join(partitionErr, offsetErr) != nil {
			return Target{}, fmt.Errorf("%.80q: the number is too large", item)
		}
		t.offsets = append(t.offsets, givenOffset{match[1], int32(partition), offset})
	}
	return t, nil
}

// absolute reports whether the target sets every partition of an input, wherever the job was in it.
func (t Target) absolute() bool { return t.kind == toStart || t.kind == toEnd || t.kind == toTime }
