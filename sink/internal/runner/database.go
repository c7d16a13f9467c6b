package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// verifyEvery is how often a partition with nothing to write has the database confirm its offset, and how often
// offsets are copied to the group.
const verifyEvery = 3 * time.Second

// A Database is a destination with transactions.
type Database[T any] struct {
	// Writers is how many batches may be in memory at once.
	Writers int
	// LatestByKey says that a record replaces the earlier ones of its key.
	LatestByKey bool
	// KeepsLetters says that Write stores Batch.SetAside, so that the sink can do without the right to write to Kafka.
	KeepsLetters bool

	// Claim stores the token, and first if the partition is new to it. It returns the partition's position.
	Claim func(ctx context.Context, p Partition, first Position) (Position, error)
	// Write commits a batch and its Next, if the partition's token and offset are still the batch's. It fails with
	// one [BadRecordError] or several, joined, if it has committed nothing because of those records.
	Write func(context.Context, Batch[T]) error
	// Peek, if set, returns the position for --plan.
	Peek func(context.Context, Partition) (at Position, found bool, err error)
	// HowToMove and HowToForget tell an operator how to set a partition's offset, and to drop all of a topic's.
	HowToMove   func(p Partition, offset int64) string
	HowToForget func(p Partition) string
}

// Partition is what a database keeps a position for.
type Partition struct {
	// Topic is the input, or stands for a redrive topic.
	Topic string
	Index int32
	// Token is that of one takeover.
	Token uuid.UUID
}

// Position is the next offset to land, and the topic that it points into.
type Position struct {
	TopicID uuid.UUID
	Offset  int64
}

// Batch is the records from one offset up to another. If the two are equal, it only asks whether the offset stands.
// Its slices, and the bytes of its letters, are valid only during the call of Write.
type Batch[T any] struct {
	Partition
	From, Next int64
	Items      []Item[T]
	SetAside   []Letter
}

// Item is one record, converted.
type Item[T any] struct {
	Offset int64 // in the input, also if it was sent back
	Value  T
}

// Letter is a record that was set aside.
type Letter struct {
	fetch.Record
	Error string
}

// writing is one takeover of a partition that goes into a database.
type writing[T any] struct {
	*task
	database *Database[T]
	convert  Converter[T]
	slots    chan *slot[T]
	token    uuid.UUID
	lanes    []*lane
	aside    *setAside
	// backlogEnd is where the input ended at the takeover.
	backlogEnd int64
	// latestByKey and keepsLatest are known if there is a redrive lane. The second says that retention spares each key's last record.
	latestByKey, keepsLatest bool
}

// write returns nil at the partition's end, and when ctx has ended.
func write[T any](ctx context.Context, t *task, database *Database[T], convert Converter[T], slots chan *slot[T]) error {
	w := &writing[T]{task: t, database: database, convert: convert, slots: slots, token: uuid.New()}
	inputs := t.reads()
	offsets := make([]int64, len(inputs))
	for i, topic := range inputs {
		var end int64
		var err error
		if offsets[i], end, err = w.claim(ctx, topic); err != nil {
			return err
		} else if i == 0 {
			w.backlogEnd = end
		}
	}
	if len(inputs) > 1 {
		input, err := t.inputSettings(ctx)
		if err != nil {
			return err
		}
		w.latestByKey, w.keepsLatest = database.LatestByKey || input.Compacted(), input.Settings["cleanup.policy"] == "compact"
	}
	var err error
	if w.aside, err = t.readSetAside(ctx, inputs, offsets, database.KeepsLetters); err != nil {
		return err
	}
	lanes, closeLanes := t.openLanes(inputs, offsets, make([]*int32, len(inputs)))
	defer closeLanes()
	w.lanes = lanes
	defer w.publish(context.WithoutCancel(ctx))
	return w.follow(ctx)
}

func (t *task) partitionOf(topic topics.Info, token uuid.UUID) Partition {
	p := Partition{Topic: topic.Name, Index: t.id.Partition, Token: token}
	if topic.Name != t.topic {
		p.Topic += "/" + topic.ID.String() // A redrive topic that was created again is simply a new one.
	}
	return p
}

// claim fences the partition's earlier writer, and learns how far that one came and where the partition ends.
func (w *writing[T]) claim(ctx context.Context, topic topics.Info) (next, end int64, err error) {
	// Asking the brokers first keeps a worker that is cut off from them from fencing its successor.
	start, err := topics.Offset(ctx, w.client, topic.Name, w.id.Partition, topics.LogStart)
	if err != nil {
		return 0, 0, err
	}
	claiming, cancel := context.WithTimeout(ctx, w.config.StuckAfter)
	defer cancel()
	at, err := w.database.Claim(claiming, w.partitionOf(topic, w.token), Position{topic.ID, start})
	if err != nil {
		return 0, 0, err
	}
	end, err = w.database.checkHeld(ctx, w.task, topic, at)
	return at.Offset, end, err
}

// checkHeld refuses a position that the topic no longer holds.
func (d *Database[T]) checkHeld(ctx context.Context, t *task, topic topics.Info, at Position) (end int64, err error) {
	if at.TopicID != topic.ID {
		return 0, d.topicReplaced(t)
	}
	// The end is read after the offset, which an earlier writer may have moved until then.
	source := topic.Partition(t.id.Partition)
	held, err := topics.Held(ctx, t.client, source, at.Offset, nil)
	remedy := d.HowToMove(t.partitionOf(topic, uuid.Nil), min(max(at.Offset, held.Start), held.End))
	switch {
	case err != nil:
		return 0, err
	case at.Offset < held.Start:
		return 0, failure.Refuse("offsets %d to %d of %s were deleted before the sink had read them: to accept the loss and go on, %s", at.Offset, held.Start-1, source, remedy)
	case at.Offset > held.End:
		return 0, failure.Refuse("the sink has read %s up to offset %d, and it now ends at %d, so it has lost records: to go on from there, %s", source, at.Offset, held.End, remedy)
	}
	return held.End, nil
}

func (d *Database[T]) topicReplaced(t *task) error {
	remedy := d.HowToForget(Partition{Topic: t.topic, Index: t.id.Partition})
	return failure.Refuse("topic %s was deleted or re-created, so the sink's offsets no longer point into it: to land it from its start, %s", t.topic, remedy)
}

func (w *writing[T]) follow(ctx context.Context) error {
	// Whatever a cancelled write leaves open is fenced by the next owner, so it gets only a short while.
	work, cancel := withGrace(ctx, w.config.DrainTimeout/4)
	defer cancel()
	input := w.lanes[0]
	for verified, published := time.Now(), time.Now(); ctx.Err() == nil && !allAtEnd(w.lanes); {
		start, wrote, backlog := time.Now(), false, false
		for _, l := range w.lanes {
			// Until the input has caught up, it cannot tell whether a letter's key has had a later record.
			if l.isRedrive && w.latestByKey && input.read < min(w.backlogEnd, input.end) {
				continue
			}
			before := l.read
			full, err := w.step(ctx, work, l)
			switch {
			case w.dropRedrive(l, err):
				return errNewRedrive
			case errors.Is(err, fetch.ErrTopicGone):
				return w.database.topicReplaced(w.task)
			case errors.Is(err, fetch.ErrTruncated):
				remedy := w.database.HowToMove(w.partitionOf(l.topic, uuid.Nil), l.read)
				return failure.Refuse("%w: others may have their offsets now, so restart the sink to go on at %d, or choose a place as in: %s", err, l.read, remedy)
			case err != nil:
				return err // If the offset is out of range, the next takeover says why.
			}
			wrote, backlog = wrote || l.read > before, backlog || full
		}
		if w.hasNewRedrive(w.lanes) {
			return errNewRedrive
		}
		if time.Since(published) > verifyEvery {
			w.publish(ctx)
			published = time.Now()
		}
		switch {
		case backlog || allAtEnd(w.lanes):
			verified = start
		case wrote:
			verified = start
			loop.Sleep(ctx, w.config.CommitInterval-time.Since(start))
		case time.Since(verified) < verifyEvery:
			w.idle(ctx, input, verifyEvery-time.Since(verified))
		default:
			// The database may have gone back, as by a restore or a failover, while there was nothing to write.
			for _, l := range w.lanes {
				if err := w.send(ctx, Batch[T]{Partition: w.partitionOf(l.topic, w.token), From: l.read, Next: l.read}); err != nil {
					return err
				}
			}
			verified = start
		}
	}
	return nil
}

func (w *writing[T]) send(ctx context.Context, b Batch[T]) error {
	ctx, cancel := context.WithTimeout(ctx, w.config.StuckAfter)
	defer cancel()
	if err := w.database.Write(ctx, b); err != nil {
		return fmt.Errorf("%s[%d]: %w", b.Topic, b.Index, err)
	}
	return nil
}

// publish copies the input's offset to the group, for tools that show lag. The sink never reads it, so it may fail.
func (w *writing[T]) publish(ctx context.Context) {
	view, _ := w.member.View()
	if view.Owned[w.id].Tenure != w.tenure {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	input := w.lanes[0]
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = w.group, view.MemberID, &w.instance, view.Generation
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: input.topic.Name, TopicID: input.topic.ID,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: w.id.Partition, Offset: input.next.Load(), LeaderEpoch: -1}},
	}}
	_, _ = req.RequestWith(ctx, w.client)
}
