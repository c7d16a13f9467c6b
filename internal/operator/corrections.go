package operator

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// Corrections keeps windows that have closed, for records that missed the grace.
//
// Such a record may come while its window is still open, since another partition holds time back. It is held until
// the task's time reaches its mark. So the first result, and each correction, is the same in every run.
type Corrections struct {
	Horizon *graph.Horizon // no window that ends by then is corrected
	onTime  *graph.Horizon
	keepFor int64
	kept    Windows
	held    *graph.Queue // under the correction's time, a ticket and the key
	tickets counter
}

// Corrected passes on a window again.
type Corrected func(ctx context.Context, c *task.Call, key []byte, last int64, aggregate []byte) error

// NewCorrections declares the tables that go with the open windows.
func NewCorrections(job *graph.Builder, open Windows, onTime *graph.Horizon, keepFor int64, merge Merge, give Corrected) *Corrections {
	stage, name, wait := open.Stage, open.Name, onTime.Trails+onTime.Slack
	x := &Corrections{onTime: onTime, keepFor: keepFor, tickets: newCounter(job, stage, name, "tickets")}
	x.Horizon = job.Horizon(stage, graph.Horizon{Name: name + "/corrections", Trails: onTime.Trails, Slack: onTime.Slack + keepFor})
	correct := func(c *task.Call) task.Fire {
		return func(ctx context.Context, _ int64, ticketAndKey, stored []byte, discard bool) error {
			r := kbin.Reader{Src: stored}
			key, last, sum := ticketAndKey[task.TimeSize:], r.Varlong(), r.VarintBytes()
			if !r.Ok() {
				return errFormat("a correction of a window")
			}
			if earlier, found := x.kept.Get(c, key, last); found {
				sum = merge(c, key, bytes.Clone(earlier), sum)
			}
			if x.Keep(c, key, last, sum); discard {
				return nil
			}
			return give(ctx, c, key, last, sum)
		}
	}
	forget := func(*task.Call) task.Fire {
		return func(context.Context, int64, []byte, []byte, bool) error { return nil }
	}
	x.held = job.Queue(graph.Queue{Table: job.Table(stage, name, "held", graph.QueueShape).KeyAfter(task.TimeSize), Results: true, Delay: wait, Code: task.NewFire(correct)})
	x.kept = Windows{job.Queue(graph.Queue{Table: job.Table(stage, name, "kept", "closed windows"), Results: true, Delay: wait + keepFor + 1, Code: task.NewFire(forget)})}
	return x
}

// Takes reports whether the record at hand can still correct a window with the given end.
func (x *Corrections) Takes(c *task.Call, end int64) bool {
	// The second test matters only after a release has shortened the time for corrections.
	return end > c.Horizon(x.Horizon) && end+x.keepFor > c.Horizon(x.onTime)
}

// Hold queues the aggregate of the record at hand alone, for a window that has closed by its mark.
func (x *Corrections) Hold(c *task.Call, key []byte, last int64, aggregate []byte) {
	stored := kbin.AppendVarintBytes(kbin.AppendVarlong(nil, last), aggregate)
	c.Enqueue(x.held, c.Horizon(x.onTime), append(task.AppendTime(nil, x.tickets.take(c)), key...), stored)
}

// Keep stores a window that has closed.
func (x *Corrections) Keep(c *task.Call, key []byte, last int64, aggregate []byte) {
	x.kept.Put(c, key, last, aggregate, false)
}
