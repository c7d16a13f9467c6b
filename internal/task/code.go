package task

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

// NewReader is the [graph.Code] of an input. Each task calls it once.
type NewReader func(*Call) Reader

// NewFire is the [graph.Code] of a queue. Each task calls it once.
type NewFire func(*Call) Fire

// IsCode implements [graph.Code].
func (NewReader) IsCode() {}

// IsCode implements [graph.Code].
func (NewFire) IsCode() {}

func newReader(in *graph.Input, c *Call) Reader { return in.Code.(NewReader)(c) }

func newFire(q *graph.Queue, c *Call) Fire { return q.Code.(NewFire)(c) }

// Message is a record on its way into a Reader. Its bytes are valid until its call ends. Load may replace them.
type Message struct {
	Key, Value []byte
	Headers    []kgo.RecordHeader // the Reader may keep these
	Time       int64
	Topic      string
	Partition  int32
	Offset     int64
	Mended     bool // its value was given with a redrive
}

// Reader is an input's typed half, within one task.
type Reader interface {
	// Load decodes a record and returns its event time, or Never if it has none.
	Load(*Message) (int64, error)
	// Deliver hands the loaded record to the steps that follow the input.
	Deliver(context.Context) error
}

// Fire handles one due entry. If discard is set it has already failed and been dead-lettered: Fire must only
// tidy what else was stored for it.
type Fire func(ctx context.Context, at int64, key, value []byte, discard bool) error
