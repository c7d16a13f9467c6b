package operator

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// A join by foreign key runs in three stages, with no way back.
//
//  1. [Referrers], beside the left view, sends each row to the task of its foreign key, and remembers where.
//  2. [Matcher] holds the left rows by foreign key, and the right view. It answers each change of either side with
//     results, which it sends to the task of the left row's key.
//  3. [Results] is the joined view.
//
// When a row's foreign key changes, answers for the old key and the new race through different tasks. So the first
// stage numbers what it sends, each answer carries that number as its rank, and the last stage keeps the highest.

// Send passes a message to the task of a key, in a later stage.
type Send func(c *task.Call, key, message []byte)

// A referral is what the first stage tells the second.
type referral byte

const (
	refers      referral = iota // the row has this foreign key, and so far has had no other
	refersAnew                  // it had another, so an answer is due even if nothing matches
	leaves                      // it has another now, whose task answers
	vanishes                    // it has no result any more
	standsAlone                 // it has no foreign key, and a result all the same
)

// Referrers is the first stage.
type Referrers struct {
	sent      *graph.Table // by row: its foreign key, as a varint length and bytes, or the length -1 if it stands alone
	ranks     counter
	keepAlone bool
	send      Send
}

// NewReferrers declares the tables. If keepAlone is set, a row without a match has a result.
func NewReferrers(job *graph.Builder, stage *graph.Stage, name string, keepAlone bool, send Send) *Referrers {
	return &Referrers{sent: job.Table(stage, name, "sent", "foreign key"), ranks: newCounter(job, stage, name, "ranks"), keepAlone: keepAlone, send: send}
}

// Set passes on a change of a left row. The foreign key is nil if it has none. If isNew is set, the key had no row.
//
// The old foreign key is read from the table, and not from the old row, since a release may compute another.
func (r *Referrers) Set(c *task.Call, key, row, foreign []byte, isNew bool) {
	var old []byte
	var had bool
	if !isNew {
		var stored []byte
		stored, had = c.Get(r.sent, key)
		old = bytes.Clone((&kbin.Reader{Src: stored}).VarintBytes())
	}
	has := row != nil && (foreign != nil || r.keepAlone)
	if !had && !has {
		return
	}
	rank := r.ranks.take(c)
	tell := func(kind referral, to, row []byte) {
		if to == nil {
			to = key // Any task will do.
		}
		message := kbin.AppendVarlong(append(c.Room(1+2*binary.MaxVarintLen64+len(key)+len(row)), byte(kind)), rank)
		r.send(c, to, append(kbin.AppendVarintBytes(message, key), row...))
	}
	if !has {
		c.Delete(r.sent, key)
		tell(vanishes, old, nil)
		return
	}
	moved := had && ((old == nil) != (foreign == nil) || !bytes.Equal(old, foreign))
	if moved || !had {
		c.Put(r.sent, key, packParts(c, foreign))
	}
	if moved && old != nil {
		tell(leaves, old, nil)
	}
	switch {
	case foreign == nil:
		tell(standsAlone, nil, row)
	case moved:
		tell(refersAnew, foreign, row)
	default:
		tell(refers, foreign, row)
	}
}

// Combine returns the result for a left row and its match, which may be nil. It is valid until the next one.
type Combine func(c *task.Call, key, left, right []byte) []byte

// Matcher is the second stage.
type Matcher struct {
	Left      *graph.Table // by foreign key and key: a [version] with the row's rank
	right     *Rows
	fanOuts   *graph.Table // by foreign key
	pages     *graph.Queue // of foreign keys, by how many pages they have had
	keepAlone bool
	combine   Combine
	send      Send
}

// NewMatcher declares the tables, in the stage of the right rows.
func NewMatcher(job *graph.Builder, name string, right *Rows, keepAlone bool, combine Combine, send Send) *Matcher {
	stage := right.Stage
	m := &Matcher{
		Left: job.Table(stage, name, "left", "rows by foreign key").KeyCounted(), right: right, fanOuts: job.Table(stage, name, "fan-out", "cursor"),
		keepAlone: keepAlone, combine: combine, send: send,
	}
	m.pages = job.Queue(graph.Queue{Table: job.Table(stage, name, "pages", graph.QueueShape), Paged: true, ForView: true, Code: task.NewFire(m.pager)})
	return m
}

// Receive takes what the first stage has sent.
func (m *Matcher) Receive(c *task.Call, foreign, message []byte) {
	r := kbin.Reader{Src: message}
	kind, rank, key := referral(r.Int8()), r.Varlong(), r.VarintBytes()
	if !r.Ok() || kind > standsAlone {
		c.Fail(errFormat("a row on its way to a join"))
		return
	}
	row, place := message[len(message)-len(r.Src):], append(under(foreign), key...)
	switch kind {
	case leaves:
		c.Delete(m.Left, place)
	case vanishes:
		c.Delete(m.Left, place)
		m.send(c, key, newVersion(c, rank, nil))
	case standsAlone:
		m.answer(c, key, rank, row, nil)
	case refers, refersAnew:
		c.Put(m.Left, place, newVersion(c, rank, row))
		if right, matched := m.right.Get(c, foreign); matched || m.keepAlone || kind == refersAnew {
			m.answer(c, key, rank, row, right)
		}
	}
}

func (m *Matcher) answer(c *task.Call, key []byte, rank int64, left, right []byte) {
	var result []byte
	if right != nil || m.keepAlone {
		result = m.combine(c, key, left, right)
	}
	m.send(c, key, newVersion(c, rank, result))
}

// Results is the third stage.
type Results struct {
	*Rows
	sweep *graph.Queue
}

// sweepAfter is far more than two workers' clocks differ. No other time is needed, since a queue on the wall clock
// waits until all that was written before its time has passed through the earlier stages.
const sweepAfter = 10 * time.Minute

// NewResults has the rows keep each deletion until nothing of a lower rank can come.
func NewResults(job *graph.Builder, rows *Rows) *Results {
	rows.KeepsDeletes = true
	sweeper := func(c *task.Call) task.Fire {
		return func(_ context.Context, _ int64, key, deletion []byte, _ bool) error {
			if stored, _ := c.Get(rows.Table, key); bytes.Equal(stored, deletion) {
				c.Delete(rows.Table, key)
			}
			return nil
		}
	}
	table := job.Table(rows.Stage, rows.Name, "sweep", graph.QueueShape)
	return &Results{rows, job.Queue(graph.Queue{Table: table, Wall: true, ForView: true, Code: task.NewFire(sweeper)})}
}

// Receive reads what the second stage has sent. The caller then sets the row.
func (r *Results) Receive(c *task.Call, key, message []byte) (row []byte, rank int64) {
	if len(message) <= task.TimeSize {
		c.Fail(errFormat("a result on its way from a join"))
		return nil, 0
	}
	row, live := RowValue(message)
	rank = version(message).start()
	if stored, found := c.Get(r.Table, key); !live && (!found || version(stored).start() <= rank) {
		c.Enqueue(r.sweep, c.Now().Add(sweepAfter).UnixMilli(), key, message)
	}
	return row, rank
}
