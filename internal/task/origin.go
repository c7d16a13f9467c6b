package task

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// onlyOrigin is how a record's headers begin if the origin is the only one.
var onlyOrigin = kbin.AppendVarintString(kbin.AppendVarint(nil, 1), deadletter.OriginHeader)

// cutLoneOrigin returns the origin of a re-keyed record that has no other header, as most have not. It copies nothing.
func cutLoneOrigin(r *fetch.Record) (origin []byte, found bool) {
	rest, found := bytes.CutPrefix(r.RawHeaders, onlyOrigin)
	if !found {
		return nil, false
	}
	in := kbin.Reader{Src: rest}
	return in.VarintBytes(), true
}

// sendsOrigins asks about the group again after each look at the clocks, and after each rest,
// in which an older worker may have joined.
func (t *Task) sendsOrigins() bool {
	if !t.groupKnown {
		t.groupKnown, t.olderWorkers = true, t.env.OlderWorkers != nil && t.env.OlderWorkers()
	}
	return !t.olderWorkers
}

// originFor returns the encoded origin for a record that the call re-keys, or nil. A result of time has none, and a
// view's change needs none, since it is never set aside. The bytes are valid until the next use.
func (c *Call) originFor(to *graph.Input) []byte {
	switch {
	case c.source == nil || to.FromView || !c.task.sendsOrigins():
		return nil
	case c.source.Rekey:
		return c.sourceOrigin
	}
	c.origin = deadletter.Origin{Topic: c.sourceTopic, Partition: c.sourcePartition, Offset: c.sourceOffset}.Append(c.origin[:0])
	return c.origin
}
