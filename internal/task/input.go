package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/lockstep-streams/lockstep/internal/calls"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// Feed is one input partition. [fetch.Cursor] is one.
type Feed interface {
	Next() (*fetch.Record, error)
	// Ahead yields some of the records that Next will return.
	Ahead(yield func(*fetch.Record) bool)
	Position() int64
	Ends() fetch.Ends
	// Refresh asks for ends that hold at the given moment, and for the task to be stepped when they have come.
	Refresh(time.Time)
}

// FeedError is an input that cannot be read further.
type FeedError struct {
	Topic  string
	Offset int64
	Err    error
}

func (e *FeedError) Error() string {
	return fmt.Sprintf("reading %s at offset %d: %v", e.Topic, e.Offset, e.Err)
}

func (e *FeedError) Unwrap() error { return e.Err }

// input is one of a task's inputs, with the record that it would hand over next.
type input struct {
	*graph.Input                  // nil for the redrive topic
	at           *changelog.Input // finished work's place in it; changed under the task's lock
	feed         Feed
	reader       Reader
	call         *Call      // in which its readers run
	ahead        *aheadFeed // the feed, if the input is read ahead
	handover     *handover  // the feed before that, if the input has a handover topic

	record *fetch.Record // the head, or nil
	loaded bool          // decoded describes it
	decoded
	failures int // of its calls
	misses   misses

	// All records before seenTo, and so the head, were written before the moment seenAt.
	seenTo int64
	seenAt time.Time

	keepsTime bool
	watermark int64
	upstream  *upstream // nil unless the task needs to hear of the input's writers

	end     End
	endSeen time.Time // the moment at which the task learned of it

	ends       fetch.Ends
	probe      fetch.Probe
	completeAt time.Time // everything written before this moment has been handled, in earlier stages too
	lastSeen   int64     // the offset at the last look, and when it last moved
	activeAt   time.Time

	_ cpu.CacheLinePad // Another task's, which another core writes, may lie next to it.
}

// decoded is what loading a record has found.
type decoded struct {
	message  Message
	stamp    Stamp
	envelope envelope     // if it was re-keyed
	origin   []byte       // encoded, if it was re-keyed and that is known
	source   *graph.Input // where it was first read: its own input, unless it was redriven
	invalid  error
	stray    bool // it is another task's, and has been handed over
	inOrder  bool // see [HandedOver.InOrder]
}

// End is where an input stops, under --until-end.
type End struct {
	Offset int64
	At     time.Time // when the run began
	Time   int64     // for a re-key, the event time at which its senders have stopped; otherwise Never
}

func (in *input) atEnd() bool { return in.at.Offset >= in.end.Offset && in.handover.done() }

// moveTo sets the finished work's place in the input or, for a negative offset, in its handover topic.
func (in *input) moveTo(offset int64) {
	if offset < 0 {
		in.handover.at.Offset = offset - handedOverBase
	} else {
		in.at.Offset = offset
	}
}

// skips reports whether the record is not for the input's steps.
func (d *decoded) skips() bool { return d.stray || d.envelope.kind == envelopeWatermark }

func (in *input) fillsLookup() bool { return in.Input != nil && in.Lookup }

func (in *input) onlyFillsLookup() bool { return in.fillsLookup() && !in.Shared }

// peek gets the input a head, if one has arrived, and lets its offset pass markers and aborted records.
func (t *Task) peek(ctx context.Context, in *input) (err error) {
	if in.record == nil && !in.atEnd() {
		if in.record, err = in.feed.Next(); err != nil {
			if named, ok := errors.AsType[*FeedError](err); ok {
				return named
			}
			return &FeedError{in.at.Topic, in.feed.Position(), err}
		}
		// A record that is about to be handled moves the offset anyway.
		if in.record == nil {
			t.pass(in, in.feed.Position())
			in.handover.passMarkers()
		} else if in.record.Offset >= in.end.Offset {
			t.pass(in, in.record.Offset)
		}
	}
	if in.record != nil && !in.loaded && !in.atEnd() {
		if t.mayWait && (in.record.Offset >= in.seenTo || isHandedOver(in.record) && in.handover.isNews(in.record)) {
			in.seenTo = in.feed.Ends().High
			in.seenAt = t.env.Moment()
		}
		in.loaded, in.stamp, in.envelope = true, Stamp{Never, Never}, envelope{}
		if in.ahead != nil {
			t.loadAhead(ctx, in)
			return nil
		}
		in.invalid = t.call.invoke(func() error { return t.load(in) })
	}
	return nil
}

func (t *Task) pass(in *input, offset int64) {
	if offset > in.at.Offset {
		t.finish(in, offset)
	}
}

func (t *Task) load(in *input) error {
	r, m := in.record, &in.message
	*m = Message{Key: r.Key, Value: r.Value, Time: r.Timestamp, Topic: in.at.Topic, Partition: t.env.Partition, Offset: r.Offset}
	source, lone := in.Input, false
	in.origin = nil
	if source != nil && source.Rekey {
		in.origin, lone = cutLoneOrigin(r)
	}
	if !lone {
		m.Headers = r.Headers()
	}
	if source == nil {
		var err error
		if source, err = t.unwrapRedriven(in); err != nil {
			return failure.Mark(failure.Fatal, err)
		}
	}
	in.source, in.stray = source, in.handover != nil && in.handover.isStray(r)
	if isHandedOver(r) {
		if err := in.unwrapHandedOver(); err != nil {
			return err
		}
	}
	if m.Time < 0 {
		m.Time = Never
	}
	if source.Rekey {
		if in.origin == nil { // A letter that names the origin has lost the header.
			m.Headers, in.origin = deadletter.CutOrigin(m.Headers)
		}
		e, err := parseEnvelope(m.Value)
		if err != nil {
			return failure.Mark(failure.Fatal, err)
		}
		in.envelope = e
		if e.kind == envelopeWatermark {
			return nil
		}
		if e.timed {
			in.stamp.Watermark = e.watermark
		}
		m.Value, m.Time = e.value, e.time
	}
	at, err := t.decode(in)
	if err == nil && !source.Rekey {
		err = t.checkTime(source, at)
	}
	if err == nil {
		in.stamp.Time = at
	} else if m.Mended && failure.KindOf(err) == failure.BadRecord {
		err = fmt.Errorf("its mended value: %w", err)
	}
	return err
}

// unwrapRedriven makes the message look as it did when it failed, and chooses its input's reader.
func (t *Task) unwrapRedriven(in *input) (*graph.Input, error) {
	m := &in.message
	letter, headers, err := deadletter.Detach(m.Headers)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t.stage.Inputs, func(s *graph.Input) bool { return s.Topic(t.env.Job) == names.Plain(t.env.Job, letter.Topic) })
	if i < 0 {
		return nil, fmt.Errorf("it was redriven from topic %s, which stage %s no longer reads", letter.Topic, t.stage.Name)
	}
	if m.Headers = headers; len(headers) == 0 {
		m.Headers = nil
	}
	m.Topic, m.Partition, m.Offset, m.Time, m.Mended = letter.Topic, letter.Partition, letter.Offset, letter.Timestamp, letter.Mended
	if letter.Origin.Topic != "" {
		in.origin = letter.Origin.Append(nil)
	}
	in.reader = newReader(t.stage.Inputs[i], in.call)
	return t.stage.Inputs[i], nil
}

// maxAge keeps arithmetic on times from overflowing. It is about a million years.
const maxAge = 1 << 55

// checkTime runs before a record moves event time, which can never be moved back.
func (t *Task) checkTime(source *graph.Input, at int64) error {
	if !t.stage.Timed || checkTime(source, at, t.now) == nil {
		return nil
	}
	return checkTime(source, at, t.env.Now()) // The task may not have looked at the clock for a while.
}

func checkTime(source *graph.Input, at int64, now time.Time) error {
	switch {
	case at < -maxAge:
		return errors.New("the record has no event time")
	case at > now.UnixMilli()+source.MaxFuture.Milliseconds():
		return fmt.Errorf("its event time %s is more than %s ahead of the clock", formatTime(at), source.MaxFuture)
	}
	return nil
}

// stampOf returns the stamp of an input's head. A re-keyed record brings its watermark along. That is never below its
// input's, unless it was redriven, or is the first of a partition that was added.
func (t *Task) stampOf(in *input) Stamp {
	if isHandedOver(in.record) {
		return Stamp{Time: in.stamp.Time, Watermark: max(in.stamp.Watermark, in.time())}
	}
	first := in
	if in.Input == nil && in.invalid == nil {
		first = t.inputs[slices.Index(t.stage.Inputs, in.source)]
	}
	mark := max(in.stamp.Watermark, first.watermark)
	if floor := first.at.Floor; floor != nil && (first != in || in.record.Offset >= floor.From) {
		mark = max(mark, floor.Mark)
	}
	return Stamp{Time: in.stamp.Time, Watermark: mark}
}

// handle runs one call for the input's head.
func (t *Task) handle(ctx context.Context, in *input) error {
	in.loaded = false // A retry decodes afresh, since the handler may have changed what it was given.
	if in.skips() {
		t.passHead(in)
		return nil
	}
	ctx = calls.AfterFailures(ctx, in.failures)
	t.call.begin(ctx, t.stampOf(in))
	t.call.setSource(&in.decoded)
	t.call.redriven = in.Input == nil
	if t.tracer != nil {
		ctx = t.traceHead(ctx, in)
	}
	err := in.invalid
	if err == nil && t.meter.Sampling() {
		err = t.deliverTimed(ctx, in)
	} else if err == nil {
		err = in.deliver(ctx, &t.call)
	}
	if err != nil {
		setAside, stop := t.failHead(ctx, in, err)
		if !setAside {
			return stop
		}
	}
	t.call.counts.In++
	t.passHead(in)
	if t.call.hasMissed {
		return t.readKeysAhead(in)
	}
	return nil
}

// deliver runs the steps that follow the input, or what is left of them if it is read ahead.
func (in *input) deliver(ctx context.Context, c *Call) error {
	if in.ahead != nil {
		return c.invoke(func() error { return in.ahead.head().deliver(ctx, c) })
	}
	return c.invoke(func() error { return in.reader.Deliver(ctx) })
}

// passHead finishes the call, and moves the input past its head.
func (t *Task) passHead(in *input) {
	t.finish(in, in.record.Offset+1)
	in.record, in.failures = nil, 0
	if in.ahead != nil {
		in.ahead.dropHead()
	}
}

// failHead is undoFailed for the head's call, and adds the dead letter if there is to be one.
func (t *Task) failHead(ctx context.Context, in *input, cause error) (setAside bool, err error) {
	in.failures++
	cause = calls.UnlessExhausted(cause, in.failures, 0)
	if in.Input != nil && in.FromView {
		cause = neverSetAside(cause)
	}
	if in.Input == nil && failure.KindOf(cause) == failure.BadRecord {
		// It was set aside once. A repair that did not work must not stop the job.
		cause = failure.Mark(failure.Rejected, cause)
	}
	place := fmt.Sprintf("record at offset %d of %s[%d]", in.record.Offset, in.at.Topic, t.env.Partition)
	if m := &in.message; isHandedOver(in.record) {
		place = fmt.Sprintf("record at offset %d of %s[%d]", m.Offset, m.Topic, m.Partition)
	} else if m.Topic != in.at.Topic {
		place += fmt.Sprintf(", sent back from offset %d of %s", m.Offset, m.Topic)
	}
	if o := deadletter.ParseOrigin(in.origin); o.Topic != "" {
		place += fmt.Sprintf(", first read at offset %d of %s[%d]", o.Offset, o.Topic, o.Partition)
	}
	setAside, err = t.undoFailed(ctx, cause, place)
	if setAside {
		err = t.deadLetterHead(in, cause)
		return err == nil, err
	}
	if in.ahead != nil {
		in.ahead.head().reset() // Its slow calls are made again too: the handler may have changed their results.
	}
	return false, err
}

func (t *Task) deadLetterHead(in *input, cause error) error {
	r := in.record
	letter := deadletter.Letter{Topic: in.at.Topic, Partition: t.env.Partition, Offset: r.Offset, Timestamp: r.Timestamp}
	original := &Output{Key: r.Key, Value: r.Value, Headers: r.Headers()}
	if isHandedOver(r) {
		h, _ := ParseHandedOver(r.Value) // Loading it has shown that this works.
		letter.Partition, letter.Offset, letter.Timestamp, original.Value = h.Partition, h.Offset, h.Timestamp, h.Value
	}
	if in.Input == nil {
		letter, original.Headers, _ = deadletter.Detach(original.Headers) // Loading it has shown that this works.
	} else if err := t.noteSetAside(in); err != nil {
		return err
	}
	if in.source.Rekey && letter.Origin.Topic == "" {
		original.Headers, _ = deadletter.CutOrigin(original.Headers)
		letter.Origin = deadletter.ParseOrigin(in.origin)
	}
	return t.deadLetter(letter, original, cause)
}
