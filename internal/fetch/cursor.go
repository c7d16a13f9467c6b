package fetch

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/loop"
)

// ErrTopicGone means that the cursor's topic was deleted, or deleted and created again.
var ErrTopicGone = errors.New("the topic was deleted or re-created")

// Partition names one partition of one incarnation of a topic.
type Partition struct {
	Topic   string
	TopicID [16]byte
	Index   int32
}

func (p Partition) String() string { return fmt.Sprintf("%s[%d]", p.Topic, p.Index) }

// Ends is what a reply said of a partition.
type Ends struct {
	Stable int64     // the last stable offset: an open transaction starts here, if it is below High
	High   int64     // the high watermark
	At     time.Time // everything written before this moment is below High; zero until the first reply
}

// Probe works out how recently a reader had everything that was written. A reader that never quite reaches the end
// still gets there, one remembered end at a time.
type Probe struct {
	target   Ends
	caughtUp time.Time
}

// CaughtUp takes the reader's position and the latest ends, and returns a time before which everything written
// is below that position. It is zero until one is known.
func (p *Probe) CaughtUp(position int64, ends Ends) time.Time {
	for range 2 { // The new target may have been reached as well.
		if position >= p.target.High {
			if p.target.At.After(p.caughtUp) {
				p.caughtUp = p.target.At
			}
			p.target = ends
		}
	}
	return p.caughtUp
}

// Cursor reads one partition from an offset on.
type Cursor struct {
	fetcher   *Fetcher
	partition Partition
	wake      chan<- struct{}
	news      atomic.Bool // a chunk or an error is waiting

	epochs epochs

	decoder decoder
	holding int // bytes of the decoder's chunk and buffer that count against the budget

	// Guarded by the fetcher's lock.
	offset       int64 // the next to fetch
	leaderEpoch  int32
	confirmed    confirmation
	queue        []chunk
	queued       int
	fullSince    time.Time
	missingSince time.Time
	failingSince time.Time
	heardAt      time.Time // when the last good reply came
	setback      error     // the latest, while failingSince is set
	ends         Ends
	wantedAt     time.Time // the reader wants ends that are at least this recent
	passedOver   bool      // the last request left it out for another's sake, or brought it nothing of what there is
	err          error
	closed       bool

	onReplicaSince, avoidsReplicaSince, keptUpAt time.Time // see replica.go
}

// Next returns the next committed record, or nil if none has arrived. It never waits. An error is final, and
// comes after the records that were fetched before it.
func (c *Cursor) Next() (*Record, error) {
	for {
		record, err := c.decoder.next()
		if record != nil || err != nil {
			return record, err
		}
		if c.holding > 0 {
			c.fetcher.release(c.holding)
			c.holding = 0
		}
		if !c.news.Load() {
			return nil, nil
		}
		if err := c.take(); err != nil {
			return nil, err
		}
	}
}

// Ahead yields the records that have arrived and that Next is yet to return, without taking them. It may stop early, and
// leaves any error to Next. Each is valid during its step only.
func (c *Cursor) Ahead(yield func(*Record) bool) {
	c.fetcher.mu.Lock()
	queued := slices.Clone(c.queue)
	c.fetcher.mu.Unlock()
	c.decoder.ahead(queued, yield)
}

// inflation is what a chunk is taken to need, beside itself, while it is decompressed.
const inflation = 2

func (c *Cursor) take() error {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(c.queue) == 0 {
		c.news.Store(c.err != nil)
		return c.err
	}
	next := c.queue[0]
	c.queue[0] = chunk{}
	c.queue = c.queue[1:]
	c.queued -= len(next.batches)
	c.news.Store(len(c.queue) > 0 || c.err != nil)
	c.decoder.load(next)
	extra := min(inflation*len(next.batches), partitionBytes)
	f.held.Add(int64(extra))
	c.holding = len(next.batches) + extra
	f.wakeLanes()
	return nil
}

// Position is the offset after everything that Next has returned or passed over.
func (c *Cursor) Position() int64 { return c.decoder.position }

// Ends returns the partition's ends as of the last reply. Unlike the other methods it may be called by anyone.
func (c *Cursor) Ends() Ends {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	return c.ends
}

// Refresh asks for ends that hold at the given moment or later, and for a wake-up when they have come.
func (c *Cursor) Refresh(at time.Time) {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	if !c.ends.At.Before(at) {
		loop.Signal(c.wake) // They came while the reader was not looking.
	} else if at.After(c.wantedAt) {
		c.wantedAt, c.fetcher.wantedAt = at, time.Now()
		if c.onReplica() {
			loop.Signal(c.fetcher.wanted)
		}
	}
}

// Close drops whatever was fetched ahead.
func (c *Cursor) Close() {
	f := c.fetcher
	f.mu.Lock()
	held := c.queued + c.holding
	c.closed, c.queue, c.queued, c.holding = true, nil, 0, 0
	f.mu.Unlock()
	f.release(held)
}

func (c *Cursor) fail(err error) {
	c.err = err
	c.news.Store(true)
	loop.Signal(c.wake)
}

// Holdup returns why nothing arrives, once that has lasted a moment, or nil. It may be called by anyone.
func (c *Cursor) Holdup() error {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	return c.holdup()
}

func (c *Cursor) holdup() error {
	if c.failingSince.IsZero() || time.Since(c.failingSince) < setbackAfter || c.queued > 0 {
		return nil
	}
	return fmt.Errorf("records from %s: %w", c.partition, c.setback)
}

// setBack notes an error that is worth another try.
func (c *Cursor) setBack(err error) {
	if c.failingSince.IsZero() {
		c.failingSince = time.Now()
	}
	c.setback = err
	if tell, holdup := c.fetcher.opts.Setback, c.holdup(); tell != nil && holdup != nil {
		tell(holdup)
	}
}

func (c *Cursor) finished() bool { return c.closed || c.err != nil }
