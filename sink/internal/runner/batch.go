package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// A task's batches grow from the first size to the largest while they are written quickly, and shrink when they are not.
	firstBatch, largestBatch = 1000, 16_000
	quickWrite, slowWrite    = 250 * time.Millisecond, 2 * time.Second

	largestBatchBytes = 4 << 20
	// batchShare divides --memory into the records of all batches. What is made of them takes a few times as much.
	batchShare = 8
	// entryBytes is what a record is counted for beside its own bytes.
	entryBytes = 64
	// largestKept is the longest key or value that is copied into a slot's own memory, which is never given back.
	largestKept = 4 << 10
)

// errSetAsideBefore is what is known of a record that is read again after its letter has committed.
var errSetAsideBefore = errors.New("it was set aside at an earlier try: `lockstep dlq list` says why")

// An entry is one record of a batch, and its fate.
type entry[T any] struct {
	record fetch.Record
	place  int64 // its offset in its lane
	value  T
	bad    error
	// hasLetter says that its letter has committed, and superseded that it is neither landed nor set aside.
	hasLetter, superseded bool
}

// A slot is the right to have one batch in memory, and the memory that its batches use in turn.
type slot[T any] struct {
	entries []entry[T]
	items   []Item[T]
	bytes   []byte // of the entries' records
}

func newSlots[T any](count int) chan *slot[T] {
	slots := make(chan *slot[T], count)
	for range count {
		slots <- &slot[T]{}
	}
	return slots
}

// keep returns a copy that is valid until the slot is emptied.
func (s *slot[T]) keep(b []byte) []byte {
	if len(b) == 0 || len(b) > largestKept {
		return slices.Clone(b)
	}
	s.bytes = append(s.bytes, b...)
	return slices.Clip(s.bytes[len(s.bytes)-len(b):])
}

func (s *slot[T]) empty() {
	clear(s.entries)
	clear(s.items)
	s.entries, s.items, s.bytes = s.entries[:0], s.items[:0], s.bytes[:0]
}

// step commits what has arrived in a lane, up to one batch, and reports whether that was full.
func (w *writing[T]) step(ctx, work context.Context, l *lane) (full bool, err error) {
	var s *slot[T]
	select {
	case s = <-w.slots:
		defer func() { s.empty(); w.slots <- s }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	next, full, halt := w.collect(l, s)
	if next == l.next.Load() {
		return false, halt
	}
	if l.isRedrive && w.latestByKey {
		if err := w.findSuperseded(ctx, s.entries); err != nil {
			return false, err
		}
	}
	start := time.Now()
	err = w.land(work, l, s, next)
	// A retry can always make progress, since a batch that takes too long or deadlocks is followed by a smaller one.
	switch took := time.Since(start); {
	case err != nil || took > slowWrite:
		w.batchRecords = max(w.batchRecords/2, 1)
	case full && took < quickWrite:
		w.batchRecords = min(2*w.batchRecords, largestBatch)
	}
	if err != nil {
		return false, err
	}
	return full, halt
}

// collect puts the records that have arrived into the slot. It returns the offset after them, and why the lane cannot go on from there.
func (w *writing[T]) collect(l *lane, s *slot[T]) (next int64, full bool, halt error) {
	limit := min(largestBatchBytes, int(w.config.Memory)/batchShare/cap(w.slots))
	defer func() {
		if len(s.entries) > 0 {
			w.timestamp.Store(s.entries[len(s.entries)-1].record.Timestamp)
		}
	}()
	for size := 0; len(s.entries) < w.batchRecords && size < limit; {
		r, place, err := l.take()
		if r == nil {
			return l.read, false, err
		}
		e := entry[T]{record: *r, place: place, hasLetter: w.aside.has(l, place)}
		e.record.Key, e.record.Value, e.record.RawHeaders = s.keep(r.Key), s.keep(r.Value), s.keep(r.RawHeaders)
		if e.hasLetter {
			e.bad = errSetAsideBefore
		} else if e.value, e.bad, halt = call(w.task, w.convert, r); halt != nil {
			return place, false, halt
		}
		s.entries, size = append(s.entries, e), size+entryBytes+len(r.Key)+len(r.Value)+len(r.RawHeaders)
	}
	return l.read, true, nil
}

// land commits the entries, and next as the offset. If a bad record stops the sink, those before it are committed.
func (w *writing[T]) land(ctx context.Context, l *lane, s *slot[T], next int64) (refusal error) {
	for entries := s.entries; ; {
		for i := range entries {
			if e := &entries[i]; e.bad != nil && !e.hasLetter && !e.superseded && w.stopsFor(e.record.Offset, e.bad) != nil {
				entries, next, refusal = entries[:i], e.place, w.stopsFor(e.record.Offset, e.bad)
				break
			}
		}
		if err := commitLetters(ctx, w.aside, w.lanes, l, entries); err != nil {
			return err
		}
		b := w.batchOf(l, s, entries, next)
		start := time.Now()
		err := w.send(ctx, b)
		if err == nil {
			w.metrics.Outcome(txn.Committed, time.Since(start))
			w.counted(len(b.Items), len(b.SetAside))
			l.next.Store(next)
			l.movedAt = time.Now()
			w.wait.Set("")
			return refusal
		}
		bad := badRecords(err, map[int64]error{})
		if len(bad) == 0 {
			w.metrics.Outcome(txn.Unknown, time.Since(start))
			return err
		}
		if !markBad(entries, bad) {
			return failure.Refuse("the destination refuses a record that is not in its batch: %w", err)
		}
	}
}

// markBad reports whether any entry was not known to be bad.
func markBad[T any](entries []entry[T], bad map[int64]error) (found bool) {
	for i := range entries {
		if e := &entries[i]; e.bad == nil && !e.superseded && bad[e.record.Offset] != nil {
			e.bad, found = bad[e.record.Offset], true
		}
	}
	return found
}

func (w *writing[T]) batchOf(l *lane, s *slot[T], entries []entry[T], next int64) Batch[T] {
	s.items = slices.Grow(s.items[:0], len(s.entries))[:len(s.entries)]
	b := Batch[T]{Partition: w.partitionOf(l.topic, w.token), From: l.next.Load(), Next: next, Items: s.items[:0]}
	for i := range entries {
		switch e := &entries[i]; {
		case e.superseded:
		case e.bad != nil:
			b.SetAside = append(b.SetAside, Letter{e.record, describe(e.bad)})
		default:
			b.Items = append(b.Items, Item[T]{e.record.Offset, e.value})
		}
	}
	return b
}
