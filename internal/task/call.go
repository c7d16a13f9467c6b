package task

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/state"
)

// Call is what the user's code may do while it handles one record or timer. A task has one, which it reuses.
// A failure sticks to the call, and fails it when it returns.
type Call struct {
	task  *Task
	stage *graph.Stage // nil if the call runs ahead, and so has no tables
	ctx   context.Context
	err   error

	out       outputs
	stamp     Stamp
	firing    *graph.Queue
	forResult bool // it takes the result of an effect
	counts    Counts
	pass      aheadPass
	span      Span // nil unless it is traced; it outlasts an undo, since a dead letter may follow

	source                 *graph.Input // of the record at hand
	sourceKey, sourceValue []byte
	sourceTopic            string
	sourceOffset           int64
	sourceOrigin           []byte // encoded; nil unless it was re-keyed
	sourcePartition        int32
	redriven               bool

	missed    []keyPattern // since keys were last read ahead
	hasMissed bool         // since that was last considered

	lastTopic *Topic
	topics    map[string]*Topic
	scratch   []byte
	room      []byte
	origin    []byte
	buffers   Buffers
}

func newCall(t *Task, stage *graph.Stage) Call {
	return Call{
		task: t, stage: stage, topics: map[string]*Topic{},
		buffers: Buffers{Key: ownLines[byte](), Value: ownLines[byte]()}, scratch: ownLines[byte](), room: ownLines[byte](),
		origin: ownLines[byte](), out: outputs{data: ownLines[byte](), items: ownLines[outputItem]()},
	}
}

// Buffers is space in which the typed half encodes. It is never nil, so that empty stays distinct from null.
type Buffers struct{ Key, Value []byte }

// Buffers returns the call's space for encoding. The call's own methods leave it alone.
func (c *Call) Buffers() *Buffers { return &c.buffers }

// Firing is the queue whose entry is at hand, or nil.
func (c *Call) Firing() *graph.Queue { return c.firing }

// Untimed reports whether the call has no event time of its own: the wall clock or an effect's result has caused it.
func (c *Call) Untimed() bool { return c.forResult || c.firing != nil && c.firing.Wall }

// Final reports whether event time has ended.
func (c *Call) Final() bool { return c.task.watermark == Forever }

func (c *Call) begin(ctx context.Context, stamp Stamp) {
	c.ctx, c.stamp, c.firing, c.forResult = ctx, stamp, nil, false
	c.source, c.sourceKey, c.sourceValue = nil, nil, nil
}

func (c *Call) setSource(d *decoded) {
	c.sourcePartition = d.message.Partition
	c.source, c.sourceKey, c.sourceValue = d.source, d.message.Key, d.message.Value
	c.sourceTopic, c.sourceOffset, c.sourceOrigin = d.message.Topic, d.message.Offset, d.origin
}

func (c *Call) undo() {
	c.task.store.Undo()
	if c.task.slow != nil {
		c.task.slow.undoRequests()
	}
	c.end()
}

func (c *Call) end() {
	c.err, c.counts, c.room = nil, Counts{}, c.room[:0]
	c.out.reset()
	if cap(c.out.data) > 1<<20 {
		c.out = outputs{}
	}
}

// invoke runs the user's code, and returns the call's failure.
func (c *Call) invoke(f func() error) (err error) {
	c.task.calls.Add(1)
	returned := false
	defer func() {
		c.task.calls.Add(1)
		if !returned {
			err = panicked(recover())
		}
		// What stuck to the call came first, and is the likely cause of whatever the handler returned.
		if stuck := c.err; stuck != nil && (err == nil || failure.KindOf(stuck) >= failure.KindOf(err)) {
			err = stuck
		}
		c.err = nil
	}()
	err = f()
	returned = true
	return err
}

// Fail makes the call fail. Of several failures, the first with the highest verdict counts.
func (c *Call) Fail(err error) {
	if c.err == nil || failure.KindOf(err) > failure.KindOf(c.err) {
		c.err = err
	}
}

// Failed reports whether the call will fail.
func (c *Call) Failed() bool { return c.err != nil }

// Time is the event time of the record or timer at hand.
func (c *Call) Time() int64 { return c.stamp.Time }

// Stamp is the time and the watermark of the record or timer at hand.
func (c *Call) Stamp() Stamp { return c.stamp }

// SetStamp changes what Stamp returns, for a step that passes on a result of its own.
func (c *Call) SetStamp(s Stamp) { c.stamp = s }

// Resume stamps a call that goes on with the work of a record of the given time. If the task has passed that time
// meanwhile, the call has the task's, so that its results are not late.
func (c *Call) Resume(at int64) {
	for _, passed := range [...]int64{c.task.reached, c.task.watermark} {
		if passed != Forever {
			at = max(at, passed)
		}
	}
	if at == Never {
		at = c.Now().UnixMilli()
	}
	c.stamp = ResultAt(at)
}

// Watermark is the time that has passed for the user's functions. While a backlog of timers fires it passes through
// each one's time.
func (c *Call) Watermark() int64 { return c.task.passed(c.task.stage.Handlers, c.task.reached) }

// Horizon is the time before which a step does not take the record at hand.
//
// It goes by the record's own watermark, so that it is the same in every run. What the task has closed or forgotten is
// never ahead of that, except just after a release or a repair.
func (c *Call) Horizon(h *graph.Horizon) int64 {
	return max(shift(c.stamp.Watermark, -h.Slack), c.task.passed(h, c.task.reached))
}

// HandlersHorizon is Horizon for the user's functions.
func (c *Call) HandlersHorizon() int64 { return c.Horizon(c.task.stage.Handlers) }

// Now is the wall clock.
func (c *Call) Now() time.Time { return c.task.env.Now() }

// WallClock is the time up to which the task has handled all input. Wall-clock queues go by it.
func (c *Call) WallClock() int64 { return c.task.wallClock }

// Partition is the task's partition number.
func (c *Call) Partition() int32 { return c.task.env.Partition }

// Source returns the input of the record at hand, and its key and value as the codecs read them. In a timer's call
// all are nil.
func (c *Call) Source() (in *graph.Input, key, value []byte) {
	return c.source, c.sourceKey, c.sourceValue
}

// Stateful reports whether the call's stage has tables.
func (c *Call) Stateful() bool { return c.task.stage.Stateful() }

// CountLate notes a record that came too late for a window or join.
func (c *Call) CountLate() { c.task.late++ }

func (c *Call) table(t *graph.Table) *state.Table {
	if t.Stage != c.stage {
		c.RefuseAhead(t.Owner)
		c.Fail(failure.Mark(failure.Fatal, fmt.Errorf("%s belongs to stage %s and was used in stage %s", t.Owner, t.Stage.Name, c.task.stage.Name)))
		return nil
	}
	if t.Index >= len(c.task.tables) {
		c.Fail(failure.Mark(failure.Fatal, fmt.Errorf("%s was declared after the job had started", t.Owner)))
		return nil
	}
	return c.task.tables[t.Index]
}

func (c *Call) check(err error) {
	if err != nil {
		c.Fail(failure.Mark(failure.Fatal, err))
	}
}

// Get reads a table. The value is valid until the next write.
func (c *Call) Get(t *graph.Table, key []byte) (value []byte, found bool) {
	if table := c.table(t); table != nil {
		_, before := c.task.store.Reads()
		var err error
		value, found, err = table.Get(key)
		if _, after := c.task.store.Reads(); after != before {
			c.noteMiss(table, key)
		}
		c.check(err)
	}
	return value, found
}

// Put writes to a table.
func (c *Call) Put(t *graph.Table, key, value []byte) {
	if table := c.table(t); table != nil && c.fits(t, key, value) {
		table.Put(key, value)
	}
}

// Delete removes a key from a table.
func (c *Call) Delete(t *graph.Table, key []byte) {
	if table := c.table(t); table != nil && c.fits(t, key, nil) {
		table.Delete(key)
	}
}

func (c *Call) fits(t *graph.Table, key, value []byte) bool {
	if err := c.task.env.Changelog.checkSize(len(t.Name) + len(key) + len(value) + state.RecordOverhead); err != nil {
		c.Fail(fmt.Errorf("writing to %s: %w", t.Owner, err))
		return false
	}
	return c.hasRoom()
}

func (c *Call) hasRoom() bool {
	if limit := c.task.env.MaxCallBytes; c.out.cost()+c.task.store.StagedBytes() > limit {
		c.Fail(fmt.Errorf("one call wrote and emitted more than %d bytes: raise --memory, or spread the work over timers", limit))
		return false
	}
	return true
}

// Large reports whether the call has done so much that a step which fans out should leave the rest to later calls.
func (c *Call) Large() bool {
	return c.out.cost()+c.task.store.StagedBytes() > min(c.task.env.MaxCallBytes/8, 1<<20)
}

// Scan is [state.Table.Scan].
func (c *Call) Scan(t *graph.Table, from, to []byte, yield func(key, value []byte) bool) {
	if table := c.table(t); table != nil {
		c.check(table.Scan(from, to, yield))
	}
}

// Lookup reads a global table. The value must not be changed.
func (c *Call) Lookup(g *graph.Global, key []byte) (value []byte, found bool) {
	value, found, err := c.task.env.Lookup(g, key)
	c.check(err)
	return value, found
}

// Edition is that of a global table, or nil if what is read from it must not be kept.
func (c *Call) Edition(g *graph.Global) *global.Edition {
	if c.task.env.Edition == nil {
		return nil
	}
	return c.task.env.Edition(g)
}

// Emit adds a record to the call's outputs.
func (c *Call) Emit(name string, r *Output) {
	if c.send(name, r) {
		c.counts.Out++
	}
}

func (c *Call) send(name string, r *Output) bool {
	topic := c.topic(name)
	if topic == nil || !c.hasRoom() {
		return false
	}
	err := c.address(topic, r)
	if err == nil {
		err = c.addOutput(topic, r)
	}
	if err != nil {
		c.Fail(fmt.Errorf("emitting a record: %w", err))
	}
	return err == nil
}

// addOutput adds a record with the call's trace, unless that alone would make it too large.
func (c *Call) addOutput(topic *Topic, r *Output) error {
	if c.span != nil {
		traced := *r
		traced.Headers = c.span.Carry(r.Headers)
		if c.out.add(topic, &traced) == nil {
			return nil
		}
	}
	return c.out.add(topic, r)
}

// address chooses the record's partition, and refuses what the broker would refuse: there it would fail the
// whole transaction.
func (c *Call) address(topic *Topic, r *Output) error {
	switch n := topic.Partitions.Load(); {
	case r.Key == nil && topic.Compacted:
		return fmt.Errorf("topic %s is compacted, and takes no null key", topic.Name)
	case r.Partition != AnyPartition:
		if r.Partition < 0 || r.Partition >= n {
			return fmt.Errorf("topic %s has no partition %d", topic.Name, r.Partition)
		}
	case r.Key == nil:
		r.Partition = c.Partition() % n
	case r.Rule != partitioner.Unnamed && !r.Rule.IsHash():
		return failure.Mark(failure.Fatal, fmt.Errorf("topic %s is partitioned by a rule that the job cannot compute: call Send with a Partition", topic.Name))
	default:
		r.Partition = r.Rule.Partition(r.Key, n)
	}
	if r.Timestamp != Never {
		return topic.checkTimestamp(r.Timestamp, c.Now())
	}
	return nil
}

func (c *Call) topic(name string) *Topic {
	if c.lastTopic != nil && c.lastTopic.Name == name {
		return c.lastTopic
	}
	topic := c.topics[name]
	if topic == nil {
		var err error
		if topic, err = c.task.env.Topic(c.ctx, name); err == nil {
			err = c.task.checkOrder(name)
		}
		if err != nil {
			c.Fail(err)
			return nil
		}
		c.topics[name] = topic
	}
	c.lastTopic = topic
	return topic
}

// Rekey sends a record to a later stage. A nil value is a tombstone.
func (c *Call) Rekey(to *graph.Input, key, value []byte, headers []kgo.RecordHeader) {
	sending := c.task.rekeys[to]
	e := envelope{kind: envelopeValue, time: c.stamp.Time, value: value}
	if to.Stage.Timed {
		e.timed, e.watermark, e.sender, e.senderTime = true, c.stamp.Watermark, c.Partition(), sending.sent(c.task.reached)
	} else if to.Types != nil && to.Types.Tags() {
		// The first release would take a version's tag for part of the value. It refuses this envelope instead.
		e.timed, e.watermark, e.senderTime = true, Never, Never
	}
	if value == nil {
		e.kind = envelopeTombstone
	}
	c.scratch = e.append(c.scratch[:0])
	c.send(sending.topic, &Output{
		Key: key, Value: c.scratch, Headers: headers, Timestamp: Never, Partition: AnyPartition, Rule: to.Rule(), origin: c.originFor(to),
	})
}

// checkOrder runs when a task first emits to a topic. Under --until-end, a stage that reads the topic and does not
// wait for this one would end without these records.
func (t *Task) checkOrder(topic string) error {
	if slices.ContainsFunc(t.env.Plan.Stages, func(s *graph.Stage) bool { return t.env.Plan.Matches(t.env.Job, s, topic) }) {
		return failure.Refuse("stage %s emits to topic %s, which the job would read again by its pattern", t.stage.Name, topic)
	}
	in := t.stage.Unordered[topic]
	if in == nil || !t.env.UntilEnd {
		return nil
	}
	err := fmt.Errorf("stage %s emits to topic %s, and stage %s may reach that topic's end before it has: declare this with processor.Emits",
		t.stage.Name, topic, in.Stage.Name)
	if t.env.Plan.Final || slices.Contains(t.env.Plan.Outputs, topic) {
		return failure.Mark(failure.Fatal, err)
	}
	t.env.Logger.Warn("some records may be left for the next run", "cause", err)
	return nil
}
