package cut

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/state"
)

// ErrDamaged is wrapped by the refusal of a savepoint that is not as it was written.
var ErrDamaged = errors.New("the savepoint is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Load reads a whole savepoint into scratch space, and checks its sum.
func Load(from io.Reader, space *scratch.Space) (*Cut, Size, error) {
	raw := bufio.NewReader(from)
	if err := checkFirstLine(raw); err != nil {
		return nil, Size{}, err
	}
	unpacked, err := zstd.NewReader(raw, zstd.WithDecoderMaxWindow(windowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, Size{}, err
	}
	defer unpacked.Close()
	l := &loader{in: bufio.NewReader(unpacked), sum: sha256.New(), space: space}
	for {
		kind, err := l.next()
		if err == nil && kind == itemEnd {
			if err := l.end(); err != nil {
				return nil, Size{}, err
			}
			return l.cut, l.size, nil
		}
		if err == nil {
			err = l.take(kind, l.first.Bytes(), l.second.Bytes())
		}
		if err != nil {
			return nil, Size{}, err
		}
	}
}

func checkFirstLine(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	found, ours := strings.CutPrefix(string(line), magic)
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return err
	case len(line) == 0:
		return errors.New("it is empty, and so no savepoint")
	case !ours:
		return errors.New("it is not a savepoint, which is a file that --save has written")
	case err != nil, strings.HasSuffix(found, "\r\n"):
		return damaged("it was cut short, or copied as text")
	case found != version+"\n":
		return fmt.Errorf("%w: the savepoint has version %.20q, and this build reads version %s", state.ErrFormat, strings.TrimSpace(found), version)
	}
	return nil
}

type loader struct {
	in            *bufio.Reader
	sum           hash.Hash
	first, second bytes.Buffer
	buffer        []byte

	space *scratch.Space
	cut   *Cut
	size  Size
	task  *Task          // the last
	spool *scratch.Spool // takes entries; nil outside a section
	table string         // empty in a backlog
}

// next reads an item.
func (l *loader) next() (itemKind, error) {
	kind, err := l.in.ReadByte()
	for _, part := range []*bytes.Buffer{&l.first, &l.second} {
		if err == nil {
			err = l.readString(part)
		}
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return 0, damaged("it is cut short")
	case err != nil:
		return 0, damaged("%v", err)
	case itemKind(kind) != itemEnd:
		l.buffer = appendItem(l.buffer[:0], itemKind(kind), l.first.Bytes(), l.second.Bytes())
		l.sum.Write(l.buffer)
	}
	return itemKind(kind), nil
}

// readString takes memory as the bytes come, and not by a length that may be wrong.
func (l *loader) readString(into *bytes.Buffer) error {
	length, err := binary.ReadUvarint(l.in)
	if err != nil {
		return err
	}
	if length > maxItemBytes {
		return fmt.Errorf("it has an item of %d bytes", length)
	}
	into.Reset()
	_, err = io.CopyN(into, l.in, int64(length))
	return err
}

func (l *loader) take(kind itemKind, first, second []byte) error {
	switch {
	case kind == itemJob && l.cut == nil:
		return l.beginJob(second)
	case kind == itemTask && l.cut != nil:
		return l.beginTask(string(first), second)
	case kind == itemTable && l.task != nil && slices.Contains(l.task.Tables(), string(first)) && len(first) > 0:
		return l.beginSection(l.task.state, string(first))
	case kind == itemBacklog && l.task != nil:
		return l.beginSection(l.task.backlogOf(string(first)).Spool, "")
	case kind == itemEntry && l.spool != nil && l.table != "":
		l.size.Entries++
		l.task.Largest = max(l.task.Largest, len(l.table)+len(first)+len(second))
		return l.spool.Add(changelog.Entry(l.table, first, second))
	case kind == itemEntry && l.spool != nil && len(first) == 8:
		l.size.Waiting++
		l.task.Largest = max(l.task.Largest, len(second))
		if _, err := ParseRecord(second); err != nil {
			return damaged("%v", err)
		}
		return l.spool.Add(first, second)
	}
	return damaged("an item of kind %q is out of place", byte(kind))
}

func (l *loader) beginJob(text []byte) error {
	var h header
	if err := json.Unmarshal(text, &h); err != nil {
		return damaged("%v", err)
	}
	l.cut = &Cut{Naming: graph.Naming{Job: h.Job, Generation: h.Generation}, Taken: h.Taken}
	return nil
}

func (l *loader) beginTask(stage string, commit []byte) (err error) {
	if l.cut.Tasks(stage) == nil {
		l.cut.Stages = append(l.cut.Stages, &Stage{Name: stage})
	}
	last := l.cut.Stages[len(l.cut.Stages)-1]
	if l.size.Tasks++; last.Name != stage || l.size.Tasks > coordinator.MaxTasks {
		return damaged("a task of stage %.100q is out of place", stage)
	}
	l.task = NewTask(l.space)
	last.Tasks = append(last.Tasks, l.task)
	if l.task.Commit, err = changelog.DecodeCommit(commit); err != nil {
		return fmt.Errorf("the savepoint's task %.100s/%d: %w", stage, len(last.Tasks)-1, err)
	}
	return l.beginSection(nil, "")
}

func (l *loader) beginSection(spool *scratch.Spool, table string) (err error) {
	if l.spool != nil && l.spool != spool {
		err = l.spool.Flush()
	}
	l.spool, l.table = spool, table
	return err
}

func (l *loader) end() error {
	if l.cut == nil || !bytes.Equal(l.second.Bytes(), l.sum.Sum(nil)) {
		return damaged("its checksum does not match")
	}
	if _, err := l.in.ReadByte(); !errors.Is(err, io.EOF) {
		return damaged("it does not end where it should")
	}
	return l.beginSection(nil, "")
}
