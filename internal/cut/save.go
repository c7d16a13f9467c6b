package cut

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/lockstep-streams/lockstep/internal/changelog"
)

// A savepoint is a line with its version, and then a Zstandard stream of items. An item is a kind, and two strings of
// bytes that each have their length before them as an unsigned varint.
const (
	magic   = "lockstep savepoint "
	version = "1"

	// maxItemBytes is far above any record that Kafka takes by default.
	maxItemBytes = 1 << 30
	// windowBytes bounds the memory that compression takes.
	windowBytes = 4 << 20
)

type itemKind byte

// The kinds of item, each with its two strings.
const (
	itemJob     itemKind = 'J' // nothing; the [header] as JSON. It comes first.
	itemTask    itemKind = 'T' // its stage; its commit record. A stage's tasks come in order.
	itemTable   itemKind = 'S' // its name; nothing. Its entries follow.
	itemBacklog itemKind = 'W' // a topic; nothing. The records that wait in it follow.
	itemEntry   itemKind = 'E' // a key and a value; or an offset in 8 bytes, and a record as [AppendRecord] has it
	itemEnd     itemKind = 'Z' // nothing; the SHA-256 of all the items before
)

type header struct {
	Job        string               `json:"job"`
	Taken      time.Time            `json:"taken"`
	Generation changelog.Generation `json:"generation"`
}

// Size is what a savepoint holds.
type Size struct{ Tasks, Entries, Waiting int64 }

// Save writes the cut as a savepoint.
func (c *Cut) Save(to io.Writer) (Size, error) {
	if _, err := io.WriteString(to, magic+version+"\n"); err != nil {
		return Size{}, err
	}
	packed, err := zstd.NewWriter(to, zstd.WithWindowSize(windowBytes), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return Size{}, err
	}
	sum := sha256.New()
	w := &saver{out: bufio.NewWriter(io.MultiWriter(packed, sum))}
	if err = w.cut(c); err == nil {
		err = w.out.Flush()
	}
	if err == nil {
		err = errors.Join(w.item(itemEnd, nil, sum.Sum(nil)), w.out.Flush())
	}
	return w.size, cmp.Or(err, packed.Close())
}

type saver struct {
	out    *bufio.Writer
	size   Size
	buffer []byte
}

func (w *saver) cut(c *Cut) error {
	text, err := json.Marshal(header{Job: c.Naming.Job, Taken: c.Taken.UTC(), Generation: c.Naming.Generation})
	if err == nil {
		err = w.item(itemJob, nil, text)
	}
	for _, stage := range c.Stages {
		for _, task := range stage.Tasks {
			if err == nil {
				err = w.task(stage.Name, task)
			}
		}
	}
	return err
}

func (w *saver) task(stage string, t *Task) error {
	w.size.Tasks++
	if err := w.item(itemTask, []byte(stage), t.Commit.Encode()); err != nil {
		return err
	}
	for _, table := range t.Tables() {
		if err := w.section(itemTable, table, t.EachEntry, &w.size.Entries); err != nil {
			return err
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(t.waiting)) {
		if err := w.section(itemBacklog, topic, t.eachWaiting, &w.size.Waiting); err != nil {
			return err
		}
	}
	return nil
}

func (w *saver) section(kind itemKind, name string, each func(string, func(key, value []byte) error) error, count *int64) error {
	if err := w.item(kind, []byte(name), nil); err != nil {
		return err
	}
	return each(name, func(key, value []byte) error {
		*count++
		return w.item(itemEntry, key, value)
	})
}

func (w *saver) item(kind itemKind, first, second []byte) error {
	w.buffer = appendItem(w.buffer[:0], kind, first, second)
	_, err := w.out.Write(w.buffer)
	return err
}

func appendItem(dst []byte, kind itemKind, first, second []byte) []byte {
	dst = append(binary.AppendUvarint(append(dst, byte(kind)), uint64(len(first))), first...)
	return append(binary.AppendUvarint(dst, uint64(len(second))), second...)
}
