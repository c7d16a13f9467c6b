package runner

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/sinkformat"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

const (
	// maxLetterBytes is how much of a task's letters may wait in memory for a commit.
	maxLetterBytes = 256 << 10
	// withoutDraft is how long letters and passed markers wait for a commit if there is no draft to go with.
	withoutDraft = time.Second
	// stretch is how many records of one lane are read between two looks at the clock and at the other lane.
	stretch = 1024
)

// A Store is a destination without transactions.
type Store[T any] struct {
	// Age is how long a draft stays open.
	Age time.Duration
	// Check, if set, is called at each takeover with the journal's id, and whether the task has ever committed.
	// Unless it may write, it is called for --plan.
	Check func(ctx context.Context, journal uuid.UUID, hasCommitted, mayWrite bool) error
	Begin func(context.Context, DraftID) (Draft[T], error)
	// Publish makes a sealed draft visible. It may be called again for the same receipt, by any worker, at any time.
	Publish func(ctx context.Context, receipt []byte) error
}

// DraftID tells a draft from all others.
type DraftID struct {
	Journal   uuid.UUID
	Partition int32
	Offset    int64 // of the input, when the draft began
	// Number is that of the commit that will hold the receipt. Once a draft is published, no other of the partition
	// with that number or a lower one ever will be.
	Number uint64
	Token  string
}

// A Draft is records that no reader sees.
type Draft[T any] interface {
	// Add may fail with a [BadRecordError], if it has left the record out.
	Add(ctx context.Context, value T) (full bool, err error)
	// Seal makes the draft durable, and returns what Publish needs.
	Seal(ctx context.Context) (receipt []byte, err error)
	// Close is always called. It must keep what was sealed.
	Close()
}

// staging is one takeover of a partition that goes into a store.
type staging[T any] struct {
	*journal
	store   *Store[T]
	convert Converter[T]
	lanes   []*lane

	// What the next commit will hold.
	draft       Draft[T]
	added       int
	pending     []kgo.Record // letters
	letterBytes int
	isFull      bool
	due         time.Time // zero while there is nothing
}

// stage returns nil at the partition's end, and when ctx has ended and the last draft is published.
func stage[T any](ctx context.Context, t *task, store *Store[T], convert Converter[T]) error {
	topic, err := t.createJournal(ctx)
	if err != nil {
		return err
	}
	inputs := t.reads()
	j, err := t.openJournal(ctx, topic, sinkformat.Store)
	if err != nil {
		return err
	}
	if store.Check != nil {
		if err := store.Check(ctx, topic.ID, j.record.Last.Number > 0, true); err != nil {
			return err
		}
	}
	s := &staging[T]{journal: j, store: store, convert: convert}
	// What has committed is published even if the task cannot go on from there.
	wasPending, err := s.publishPending(ctx)
	if err != nil {
		return err
	}
	verdict, err := j.judge(ctx, inputs)
	if err != nil {
		return t.doubt(err)
	}
	if verdict.NeedsCommit || wasPending {
		if err := j.commit(ctx, verdict.Inputs, nil, nil); err != nil {
			return err
		}
	}
	t.doubted = false
	var offsets []int64
	var epochs []*int32
	for _, in := range verdict.Inputs {
		offsets, epochs = append(offsets, in.Offset), append(epochs, in.LeaderEpoch)
	}
	lanes, closeLanes := t.openLanes(inputs, offsets, epochs)
	defer closeLanes()
	defer s.closeDraft()
	s.lanes = lanes
	return s.follow(ctx)
}

// doubt lets a refusal stand only if the next takeover comes to one too. A worker that was frozen may have judged by
// a journal that has moved on since.
func (t *task) doubt(err error) error {
	finding, _ := errors.AsType[changelog.FindingError](err)
	mayPass := finding.Finding != nil && finding.Problem == changelog.InputShort // as the input grows again
	if !failure.IsRefusal(err) || t.doubted || mayPass {
		return err
	}
	t.doubted = true
	return errors.New("taking a second look at this: " + err.Error())
}

// judge says where the task goes on, or why it must not.
func (j *journal) judge(ctx context.Context, inputs []topics.Info) (*changelog.Verdict, error) {
	record := j.record
	for _, in := range record.Last.Inputs {
		if in.Topic != j.task.topic && in.Topic != j.redriveTopic() {
			return nil, failure.Refuse("a sink of this name has read topic %s, and this one reads %s: give it another name", in.Topic, j.task.topic)
		}
	}
	for i, topic := range inputs {
		source := changelog.Source{Topic: topic, Redrive: i > 0, Group: j.grouped[topic.Name]}
		var at changelog.Input
		recorded := record.Last.PlaceIn(source)
		chosen := recorded == nil && source.Group != nil && !source.Redrive // as by a reset
		if recorded != nil && recorded.TopicID == topic.ID {
			at = *recorded
		} else if chosen {
			at.Offset = source.Group.Offset
		}
		span, err := topics.Held(ctx, j.client, topic.Partition(j.id.Partition), at.Offset, at.LeaderEpoch)
		if err != nil {
			return nil, err
		}
		source.Held, source.First = &span, span.Start
		if chosen {
			source.First = at.Offset
		}
		record.Sources = append(record.Sources, source)
	}
	verdict := changelog.Judge(record)
	return verdict, verdict.Err()
}

func (s *staging[T]) publishPending(ctx context.Context) (was bool, err error) {
	text, was := s.record.Last.Settings[sinkformat.Receipt]
	if !was {
		return false, nil
	}
	receipt, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return true, fmt.Errorf("%w: the receipt in %s: %w", state.ErrFormat, s.record.Changelog, err)
	}
	s.wait.Set("the destination to publish what has committed")
	defer s.wait.Set("")
	return true, s.doubt(s.store.Publish(ctx, receipt))
}

func (s *staging[T]) follow(ctx context.Context) error {
	work, cancel := withGrace(ctx, s.config.DrainTimeout)
	defer cancel()
	for {
		moved, halt := s.readOn(work)
		if halt == nil && s.hasNewRedrive(s.lanes) {
			halt = errNewRedrive
		}
		if _, spoiled := errors.AsType[draftError](halt); spoiled {
			return halt
		}
		ending := halt != nil || ctx.Err() != nil || allAtEnd(s.lanes)
		if hasWork := !s.due.IsZero(); hasWork && (ending || s.isFull || time.Now().After(s.due)) {
			if err := s.finish(work); err != nil {
				return err
			}
		}
		switch {
		case ending:
			return halt
		case moved:
		case s.due.IsZero():
			s.idle(ctx, s.lanes[0], reviewEvery)
		default:
			s.idle(ctx, s.lanes[0], time.Until(s.due))
		}
	}
}

// A draftError means that the draft may hold part of a record, and must not commit.
type draftError struct{ error }

func (e draftError) Unwrap() error { return e.error }

// readOn adds what has arrived. Unless it fails with a draftError, all that is before each lane's next may commit.
func (s *staging[T]) readOn(ctx context.Context) (moved bool, halt error) {
	for _, l := range s.lanes {
		next := l.next.Load()
		for range stretch {
			var r *fetch.Record
			if r, _, halt = l.take(); r != nil {
				halt = s.add(ctx, r)
			}
			if halt == nil {
				next = l.read
			}
			if r == nil || halt != nil || s.isFull {
				break
			}
		}
		if next > l.next.Load() {
			l.next.Store(next)
			l.movedAt, moved = time.Now(), true
			s.wait.Set("")
			if s.due.IsZero() {
				s.due = l.movedAt.Add(withoutDraft)
			}
		}
		if s.dropRedrive(l, halt) {
			return moved, draftError{errNewRedrive}
		} else if errors.Is(halt, fetch.ErrTopicGone) {
			return moved, draftError{changelog.Replaced(s.config.Job, l.topic.Name).Refusal()}
		}
		if halt != nil || s.isFull {
			break
		}
	}
	return moved, halt
}

func (s *staging[T]) add(ctx context.Context, r *fetch.Record) error {
	s.timestamp.Store(r.Timestamp)
	value, bad, halt := call(s.task, s.convert, r)
	if halt != nil {
		return halt
	}
	if bad == nil {
		err := s.addToDraft(ctx, value)
		if err == nil {
			s.added++
			return nil
		}
		refusal, isRecords := errors.AsType[*BadRecordError](err)
		if !isRecords {
			return draftError{err}
		}
		bad = refusal.Err
	}
	if err := s.stopsFor(r.Offset, bad); err != nil {
		return err
	}
	letter, err := s.letter(ctx, r, bad)
	if err == nil {
		s.pending, s.letterBytes = append(s.pending, letter), s.letterBytes+sizeOf(letter)
		s.isFull = s.isFull || s.letterBytes > maxLetterBytes
	}
	return err
}

func (s *staging[T]) addToDraft(ctx context.Context, value T) (err error) {
	if s.draft == nil {
		id := DraftID{Journal: s.record.Changelog.TopicID, Partition: s.id.Partition, Offset: s.lanes[0].next.Load(), Number: s.record.Last.Number + 1, Token: rand.Text()}
		draft, err := s.store.Begin(ctx, id)
		if err != nil {
			return err
		}
		s.draft, s.due = draft, time.Now().Add(s.store.Age)
	}
	s.isFull, err = s.draft.Add(ctx, value)
	return err
}

// finish commits all that was read, and then publishes it.
func (s *staging[T]) finish(ctx context.Context) error {
	var settings map[string]string
	if s.added > 0 {
		s.wait.Set("the destination to take a draft")
		receipt, err := s.draft.Seal(ctx)
		if err != nil {
			return err
		}
		settings = map[string]string{sinkformat.Receipt: base64.StdEncoding.EncodeToString(receipt)}
	}
	s.closeDraft()
	places := placesOf(s.lanes)
	s.wait.Set("the brokers to take a commit")
	if err := s.commit(ctx, places, settings, s.pending); err != nil {
		return err
	}
	s.wait.Set("")
	s.counted(s.added, len(s.pending))
	if len(s.pending) > 0 {
		s.toldOfLetters()
	}
	s.added, s.pending, s.letterBytes, s.isFull, s.due = 0, nil, 0, false, time.Time{}
	if wasPending, err := s.publishPending(ctx); err != nil || !wasPending {
		return err
	}
	// From here on, users may move or delete what was published.
	return s.commit(ctx, places, nil, nil)
}

func (s *staging[T]) closeDraft() {
	if s.draft != nil {
		s.draft.Close()
		s.draft = nil
	}
}
