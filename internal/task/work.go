package task

import (
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/state"
)

const (
	// checkpointEvery bounds the age of writes that are in Kafka and not in Pebble. Between checkpoints, a key that
	// is written again costs Pebble nothing.
	checkpointEvery = 5 * time.Second
	// chargeStep is by how much finished work grows before the worker hears of it.
	chargeStep = 16 << 10
)

// Counts are what happened in a piece of work.
type Counts struct{ In, Out, Fired, Dead, Late, Strays, Hits, Misses uint64 }

// Work is what a task finished between two seals.
type Work struct {
	// Number is the commit's number. It is zero if the work is only a checkpoint of the commit before.
	Number uint64
	Inputs []changelog.Input
	// Metadata goes with the inputs' offsets.
	Metadata string
	Counts   Counts
	Charged  int // the sum of what [Env.Finished] was told
	// Checkpoint, if there is one, is to be saved once the commit has succeeded.
	Checkpoint *state.Checkpoint

	blocks  []*outputs // its records, in order
	cost    int
	tickets []int64 // by effect, the first that is not in this work or an earlier one
	spans   []Span  // those of its calls that are recorded
	tracer  Tracer  // set if there are any
}

// Finished records lie in small blocks of one size, so that a busy task copies nothing as its work grows, and
// leaves behind no large buffer for a quiet one to hold.
const blockBytes, blockItems = 8 << 10, 160

var idleBlocks = sync.Pool{New: func() any {
	return &outputs{data: make([]byte, 0, blockBytes), items: make([]outputItem, 0, blockItems)}
}}

// room returns the block to which to append so many records and bytes.
func (w *Work) room(records, bytes int) *outputs {
	if n := len(w.blocks); n > 0 {
		if last := w.blocks[n-1]; len(last.items)+records <= blockItems && len(last.data)+bytes <= blockBytes {
			return last
		}
	}
	block := idleBlocks.Get().(*outputs)
	w.blocks = append(w.blocks, block)
	return block
}

// Blocks is the number of small pieces in which [Work.Block] gives the outputs and changelog records. The last of all
// is the commit record.
func (w *Work) Blocks() int { return len(w.blocks) }

// Block appends one piece's records to dst, and returns the size of their keys, values and headers. They are valid until Release.
func (w *Work) Block(dst []kgo.Record, block int, now time.Time) (_ []kgo.Record, bytes int) {
	return w.blocks[block].records(dst, now), len(w.blocks[block].data)
}

// Len is the number of the work's records.
func (w *Work) Len() (records int) {
	for _, block := range w.blocks {
		records += len(block.items)
	}
	return records
}

// Release lets the work's memory be used again.
func (w *Work) Release() {
	for _, block := range w.blocks {
		block.reset()
		if cap(block.data) == blockBytes && cap(block.items) == blockItems {
			idleBlocks.Put(block)
		}
	}
	w.blocks = nil
}

// finish turns the current call into finished work, together with an input's new offset if there is one.
func (t *Task) finish(in *input, offset int64) {
	accepted := t.store.Accept(func(records, bytes int) { t.addToWork(in, offset, records, bytes) })
	if !accepted {
		t.call.end() // The task was halted.
	}
}

// addToWork runs within the store's Accept, whose writes have added so many records and bytes to the next commit.
func (t *Task) addToWork(in *input, offset int64, records, bytes int) {
	c := &t.call
	fresh := t.work == nil
	if fresh {
		t.work = new(Work)
		t.hasWork.Store(true)
	}
	w := t.work
	w.cost += len(c.out.data) + bytes + (len(c.out.items)+records)*packedOverhead
	if len(c.out.items) > 0 {
		block := w.room(len(c.out.items), len(c.out.data))
		block.data, block.items = append(block.data, c.out.data...), append(block.items, c.out.items...)
	}
	if c.span != nil {
		w.keepSpan(c)
	}
	t.count(&w.Counts)
	if in != nil {
		in.moveTo(offset)
	}
	// Most records share their timestamp with the last, and a load is cheaper than a store.
	if c.counts.In > 0 && in.record.Timestamp != t.lastTime.Load() {
		t.lastTime.Store(in.record.Timestamp)
	}
	if in == nil || c.counts.In > 0 {
		t.retryCause = nil
	}
	if t.reports {
		t.noteTime()
	}
	for _, h := range t.handovers {
		h.noteSearch()
	}
	if t.slow != nil {
		t.slow.acceptRequests()
	}
	c.end()
	if grown := max(0, w.cost-w.Charged); fresh || grown >= chargeStep {
		w.Charged += grown
		t.env.Finished(grown)
	}
}

func (t *Task) count(sum *Counts) {
	c := &t.call.counts
	sum.In += c.In
	sum.Out += c.Out
	sum.Fired += c.Fired
	sum.Dead += c.Dead
	sum.Strays += c.Strays
	sum.Late += t.late
	t.late = 0
	hits, misses := t.store.Reads()
	sum.Hits += hits - t.hits
	sum.Misses += misses - t.misses
	t.hits, t.misses = hits, misses
}

// Seal takes the finished work, or returns nil if there is none and no checkpoint is due. The caller must commit
// each piece, and save its checkpoint, in the order in which they were sealed.
func (t *Task) Seal(now time.Time, checkpoint bool) *Work {
	overdue := !t.unsavedSince.IsZero() && now.Sub(t.unsavedSince) >= checkpointEvery
	// Queries read Pebble, so a stage that answers them saves every commit.
	checkpoint = checkpoint || overdue || t.stage.Exposed()

	var w *Work
	takeWork := func() (note []byte) {
		w, t.work = t.work, nil
		t.hasWork.Store(false)
		return t.nextCommit(w)
	}
	taken := t.store.Seal(checkpoint, takeWork, func(key, value []byte) { t.log(w, key, value) })

	switch {
	case taken != nil:
		if w == nil {
			w = new(Work)
		}
		w.Checkpoint, t.unsavedSince = taken, time.Time{}
	case w != nil && t.unsavedSince.IsZero():
		t.unsavedSince = now
	}
	return w
}

// log adds a record of the changelog to the work.
func (t *Task) log(w *Work, key, value []byte) {
	w.room(1, len(key)+len(value)).log(t.env.Changelog, t.env.Partition, key, value)
}

// nextCommit numbers the work, and returns the note of its commit record.
func (t *Task) nextCommit(w *Work) (note []byte) {
	if t.commit.Number == 0 {
		t.log(w, []byte(changelog.OriginKey), changelog.Origin{Partitions: t.commit.Inputs[0].Partitions}.Encode())
	}
	t.commit.Number++
	if t.slow != nil {
		w.tickets = t.slow.tickets()
	}
	if t.reports {
		t.storeTime()
	}
	if t.env.EpochBefore != nil {
		for i := range t.commit.Inputs {
			t.commit.Inputs[i].LeaderEpoch = t.env.EpochBefore(i, t.commit.Inputs[i].Offset)
		}
	}
	w.Number, w.Inputs, w.Metadata = t.commit.Number, slices.Clone(t.commit.Inputs), t.commit.OffsetMetadata()
	return t.commit.Encode()[1:] // The store adds the version.
}

// Progress is a look at a task from outside.
type Progress struct {
	HasWork   bool   // there is finished work to seal
	Behind    bool   // the task is working through a backlog
	Call      uint64 // identifies the call of user code in progress; zero if there is none
	Watermark int64
	Timestamp int64 // of the last record handled
}

// Progress may be called at any time.
func (t *Task) Progress() Progress {
	calls := t.calls.Load()
	p := Progress{HasWork: t.hasWork.Load(), Behind: t.behind.Load(), Watermark: t.shownTime.Load(), Timestamp: t.lastTime.Load()}
	if inUserCode := calls%2 == 1; inUserCode {
		p.Call = calls
	}
	return p
}
