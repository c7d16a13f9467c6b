package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// blockedAfter is how long an open transaction may hold a partition up before the task says so.
const blockedAfter = 10 * time.Second

// A lane is a task's place in its input, or in the redrive topic.
type lane struct {
	topic     topics.Info
	at        fetch.Partition
	isRedrive bool
	cursor    *fetch.Cursor
	end       int64        // under UntilEnd
	read      int64        // the offset after what it has returned or passed over
	next      atomic.Int64 // the offset after what the destination has been given
	movedAt   time.Time
}

// openLanes starts to read each topic at its offset. The epochs are for [fetch.Fetcher.Resume].
func (t *task) openLanes(inputs []topics.Info, offsets []int64, epochs []*int32) (lanes []*lane, closeAll func()) {
	for i, topic := range inputs {
		l := &lane{topic: topic, at: topic.Partition(t.id.Partition), isRedrive: i > 0, end: t.endOf(topic), read: offsets[i], movedAt: time.Now()}
		l.next.Store(l.read)
		l.cursor = t.inputs.Resume(l.at, l.read, epochs[i], t.wake)
		lanes = append(lanes, l)
	}
	t.log.Info("landing", "offset", offsets[0])
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lanes = lanes
	return lanes, func() {
		for _, l := range lanes {
			l.cursor.Close()
		}
	}
}

func (t *task) endOf(topic topics.Info) int64 {
	switch ends := t.ends[topic.Name]; {
	case !t.config.UntilEnd:
		return math.MaxInt64
	case int(t.id.Partition) < len(ends):
		return ends[t.id.Partition]
	}
	return 0 // It has appeared since the start.
}

// take returns the next record, which is valid until the next call, or nil if none has arrived before the end.
// A record that was sent back looks as it did when it failed.
func (l *lane) take() (r *fetch.Record, place int64, err error) {
	if l.read >= l.end {
		return nil, 0, nil
	}
	r, err = l.cursor.Next()
	switch {
	case err != nil:
		return nil, 0, fmt.Errorf("reading %s: %w", l.at, err)
	case r == nil:
		l.read = l.cursor.Position() // past markers and aborted records
		return nil, 0, nil
	case r.Offset >= l.end:
		l.read = r.Offset
		return nil, 0, nil
	}
	place = r.Offset
	if l.isRedrive {
		letter, headers, err := deadletter.Detach(r.Headers())
		if err != nil {
			return nil, 0, failure.Refuse("the record at offset %d of %s was not sent by `lockstep dlq redrive`: %w", place, l.at, err)
		}
		r = &fetch.Record{Key: r.Key, Value: r.Value, Offset: letter.Offset, Timestamp: letter.Timestamp}
		if len(headers) > 0 {
			r.RawHeaders = fetch.AppendHeaders(nil, headers)
		}
	}
	l.read = place + 1
	return r, place, nil
}

func allAtEnd(lanes []*lane) bool {
	for _, l := range lanes {
		if l.read < l.end {
			return false
		}
	}
	return true
}

// idle waits for something to arrive, or for the given time at most.
func (t *task) idle(ctx context.Context, input *lane, most time.Duration) {
	waiting := ""
	if ends := input.cursor.Ends(); time.Since(input.movedAt) > blockedAfter && input.read >= ends.Stable && ends.Stable < ends.High {
		waiting = fetch.Wait{Partition: input.at, Offset: ends.Stable, Open: true}.String()
	} else if err := input.cursor.Holdup(); err != nil {
		waiting = describe(err)
	}
	t.wait.Set(waiting)
	select {
	case <-t.wake:
	case <-time.After(most):
	case <-ctx.Done():
	}
}

// dropRedrive forgets a redrive topic that was deleted, and reports whether that is what the lane failed of.
func (t *task) dropRedrive(l *lane, err error) bool {
	gone := l.isRedrive && errors.Is(err, fetch.ErrTopicGone)
	if known := t.known.Load(); gone && known.redrive.ID == l.topic.ID {
		t.known.CompareAndSwap(known, &knownTopics{input: known.input})
	}
	return gone
}
