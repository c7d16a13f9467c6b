package operator

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Side is one of a stream join's two inputs.
type Side byte

// The sides.
const (
	Left Side = iota
	Right
)

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

// A waiting record is stored under its side, key and time, and a number that tells apart those that agree in all
// three. Its value starts with whether it has been matched.
const (
	unmatched, matched   byte = 0, 1
	sideSize, numberSize      = 1, 8
)

// maxPairsInCall is how many pairs a record may make in one call.
const maxPairsInCall = 256

// JoinSpec describes a stream join. Its times are in milliseconds.
type JoinSpec struct {
	Reach     [2]int64 // by side, how much earlier than a record its match may be
	Wait      int64    // how far the watermark must be past a record for no match to come any more
	KeepAlone [2]bool  // by side, whether a record without a match is passed on
	// NewAlone returns what passes on such a record, within one task.
	NewAlone func(*task.Call) Alone
	// NewResume returns what takes up an arrival in a later call, within one task.
	NewResume func(*task.Call) func(context.Context, *Arrival) Pair
}

// Alone passes on a record that found no match.
type Alone func(ctx context.Context, side Side, key, value []byte) error

// Pair passes on an arrival together with a value from the other side, at the later of their times.
type Pair func(other []byte, at int64) error

// Join holds the records that wait for matches.
type Join struct {
	spec    JoinSpec
	Waiting *graph.Table
	expiry  *graph.Queue

	unfinished *graph.Queue // of arrivals
	tickets    counter      // for those, while there are any
}

// NewJoin declares the tables.
func NewJoin(job *graph.Builder, stage *graph.Stage, name string, spec JoinSpec) *Join {
	j := &Join{spec: spec, Waiting: job.Table(stage, name, "", "stream join").KeyAfter(sideSize).KeyCounted()}
	expiry := job.Table(stage, name, "expiry", graph.QueueShape).KeyAfter(sideSize).KeyCounted()
	j.expiry = job.Queue(graph.Queue{Table: expiry, Results: true, Delay: spec.Wait + 1, Code: task.NewFire(j.expirer)})
	j.unfinished = job.Queue(graph.Queue{Table: job.Table(stage, name, "unfinished", graph.QueueShape), Urgent: true, Code: task.NewFire(j.finisher)})
	j.tickets = newCounter(job, stage, name, "tickets")
	return j
}

func waitingKey(side Side, key []byte, at int64) []byte {
	return append([]byte{byte(side)}, byKeyAndTime(key, at)...)
}

// userKey returns the key that waitingKey was given.
func userKey(waiting []byte) []byte {
	_, lengthSize := binary.Uvarint(waiting[1:])
	return waiting[1+lengthSize : len(waiting)-task.TimeSize]
}

// Arrive pairs a record with those that wait on the other side, and then makes it wait too. If it has more matches
// than a call may hold, later calls make the rest.
func (j *Join) Arrive(c *task.Call, a *Arrival, pair Pair) error {
	a.from = waitingKey(a.Side.Other(), a.Key, a.At-j.spec.Reach[a.Side])
	// While an earlier arrival is unfinished this one must not start to wait, for the other may have passed its place.
	if j.tickets.next(c) == 0 {
		finished, err := j.match(c, a, maxPairsInCall, pair)
		if finished || err != nil {
			return err
		}
	}
	j.putOff(c, a)
	return nil
}

// match goes on pairing an arrival up to a limit, and for as long as the call has room. Once no match is left, it
// makes the arrival wait.
func (j *Join) match(c *task.Call, a *Arrival, limit int, pair Pair) (finished bool, err error) {
	otherSide, pairs := a.Side.Other(), 0
	finished = true
	c.Scan(j.Waiting, a.from, waitingKey(otherSide, a.Key, a.At+j.spec.Reach[otherSide]+1), func(otherKey, other []byte) bool {
		mustPair := pairs == 0 && c.Firing() == j.unfinished // Or a large arrival would never finish.
		if pairs == limit || c.Large() && !mustPair {
			a.from, finished = bytes.Clone(otherKey), false
			return false
		}
		pairs++
		a.stored[0] = matched
		if other[0] == unmatched && j.spec.KeepAlone[otherSide] {
			other = append([]byte{matched}, other[1:]...)
			c.Put(j.Waiting, otherKey, other)
		}
		otherTime := timeAtEnd(otherKey[:len(otherKey)-numberSize])
		err = pair(other[1:], max(a.At, otherTime))
		return err == nil
	})
	if finished {
		j.wait(c, waitingKey(a.Side, a.Key, a.At), a.At, a.stored)
	}
	return finished, err
}

func (j *Join) wait(c *task.Call, own []byte, at int64, value []byte) {
	// The queue holds one entry for all the records under own, with their number.
	var count uint64
	if stored, found := c.Queued(j.expiry, at, own); found {
		count = binary.BigEndian.Uint64(stored)
	}
	c.Put(j.Waiting, binary.BigEndian.AppendUint64(own, count), value)
	c.Enqueue(j.expiry, at, own, binary.BigEndian.AppendUint64(nil, count+1))
}

// expirer removes one waiting record a call, so that each succeeds or fails alone.
func (j *Join) expirer(c *task.Call) task.Fire {
	alone := j.spec.NewAlone(c)
	return func(ctx context.Context, at int64, own, counted []byte, discard bool) error {
		last := binary.BigEndian.Uint64(counted) - 1
		if last > 0 {
			c.Enqueue(j.expiry, at, own, binary.BigEndian.AppendUint64(nil, last))
		}
		side, full := Side(own[0]), binary.BigEndian.AppendUint64(bytes.Clone(own), last)
		stored, found := c.Get(j.Waiting, full)
		if !found || discard || stored[0] == matched || !j.spec.KeepAlone[side] {
			c.Delete(j.Waiting, full)
			return nil
		}
		value := bytes.Clone(stored[1:]) // What Get returned is valid only until the next write.
		c.Delete(j.Waiting, full)
		return alone(ctx, side, userKey(own), value)
	}
}
