package task

import (
	"fmt"
	"time"
)

// blocker is why a task cannot go on with the record that is next.
type blocker struct {
	input *input // nil if there is none
	why   string // a format for the input's name
}

const (
	awaitsBacklog = "the backlog of %s, which may hold earlier records"
	awaitsUpdates = "the updates in %s that were written before its next record"
	awaitsTime    = "the time of the table in %s to pass that of its next record"
	awaitsSenders = "the tasks that send to %s to be counted"
)

func (h blocker) describe(partition int32) string {
	return fmt.Sprintf(h.why, fmt.Sprintf("%s[%d]", h.input.at.Topic, partition))
}

// earliest returns the input whose head is earliest. It returns nil if there is none, or if an input without a head
// is known to have more, which might be earlier still.
func (t *Task) earliest() (first *input) {
	for _, in := range t.inputs {
		switch {
		case in.atEnd():
		case in.record != nil:
			if first == nil || in.before(first) {
				first = in
			}
		case len(t.inputs) > 1 && in.Input != nil:
			if ends := in.feed.Ends(); ends.At.IsZero() || in.at.Offset < ends.Stable || in.handover.lag() > 0 {
				t.blocker = blocker{in, awaitsBacklog}
				return nil
			}
		}
	}
	return first
}

func (in *input) before(other *input) bool {
	if in.stamp.Time == other.stamp.Time {
		return in.fillsLookup() && !other.fillsLookup()
	}
	return in.stamp.Time < other.stamp.Time
}

// needsTablesTo is the time up to which the head must see a lookup's updates. For a record that is behind its watermark,
// an update between the two decides whether it is late.
func (in *input) needsTablesTo() int64 { return max(in.stamp.Time, in.stamp.Watermark) }

// pick returns the input to handle next, or nil.
func (t *Task) pick() *input {
	first := t.earliest()
	if first == nil || !t.mayWait {
		return first
	}
	return t.unlessTablesLag(first)
}

// unlessTablesLag returns the input if its head may be handled now. Otherwise it returns a table to read first, or nil.
func (t *Task) unlessTablesLag(in *input) *input {
	if table := t.awaitedBy(in, in.seenAt); table != nil {
		return t.loadTables(blocker{table, awaitsUpdates})
	}
	if table := t.laggingTable(in); table != nil {
		return t.loadTables(blocker{table, awaitsTime})
	}
	return t.unlessSendersUnknown(in)
}

func (t *Task) unlessSendersUnknown(in *input) *input {
	if in.sendersKnown() {
		return in
	}
	t.blocker = blocker{in, awaitsSenders}
	t.env.Upstream.Ask()
	return nil
}

// awaitedBy returns a lookup's input that must be read before something that an input held at the moment seen, or nil.
//
// A table's input that feeds other steps too waits as any stream does, since those steps may read other tables.
// Two such inputs would wait for each other for ever, so they take turns by time.
func (t *Task) awaitedBy(in *input, seen time.Time) *input {
	if in.onlyFillsLookup() {
		return nil
	}
	return t.awaitedTable(seen, func(table *input) bool {
		takesTurns := in.fillsLookup() && table.Shared && in.loaded && table.loaded
		return table == in || takesTurns && !table.before(in)
	})
}

// awaitedByWhatIsDue returns a lookup's input that must be read before time moves on, or nil. One that feeds steps
// which go by time holds time back by itself.
func (t *Task) awaitedByWhatIsDue() *input {
	return t.awaitedTable(t.movedAt, func(table *input) bool { return table.FeedsTimed })
}

// awaitedTable returns a lookup's input that may still hold an update that was written before the moment seen, or nil.
// It asks for whatever would tell. An update's time says nothing of those behind it, so the whole input is read ahead.
func (t *Task) awaitedTable(seen time.Time, exempt func(table *input) bool) (awaited *input) {
	for _, table := range t.lookups {
		switch {
		case table.atEnd(), !table.completeAt.Before(seen), exempt(table):
		case table.loaded:
			return table
		default:
			awaited = table
			t.askAbout(table, seen)
		}
	}
	return awaited
}

func (t *Task) askAbout(table *input, seen time.Time) {
	if table.upstream != nil {
		if table.upstream.latest.Complete.Before(seen) {
			t.env.Upstream.Ask()
			return
		}
		seen = table.upstream.latest.Ended
	}
	if table.ends.At.Before(seen) {
		table.feed.Refresh(seen)
	}
}

// tablesAllow reports whether something that an input held at the moment seen may move time.
func (t *Task) tablesAllow(in *input, seen time.Time) bool {
	return len(t.lookups) == 0 || t.awaitedBy(in, seen) == nil
}

// laggingTable returns a lookup's input whose updates for the time of another input's head are yet to be made, or nil.
func (t *Task) laggingTable(in *input) *input {
	if in.onlyFillsLookup() || in.stamp.Time == Never {
		return nil
	}
	for _, table := range t.lookups {
		takesTurns := in.fillsLookup() && table.Shared
		if table.LagsTime() && !takesTurns && table.watermark != Forever && table.watermark <= in.needsTablesTo() {
			return table
		}
	}
	return nil
}

// loadTables returns a lookup's input that can be read on while everything else waits for one, or nil.
func (t *Task) loadTables(h blocker) *input {
	t.blocker = h
	var shared *input // the earliest of those that feed other steps too
	for _, table := range t.lookups {
		switch {
		case !table.loaded || table.atEnd():
		case !table.Shared:
			return t.unlessSendersUnknown(table)
		case shared == nil || table.before(shared):
			shared = table
		}
	}
	// The time of one such input moves only once the others have been read.
	if shared != nil && h.input.Shared && (h.input.loaded || h.why == awaitsTime) {
		return t.unlessTablesLag(shared)
	}
	return nil
}

// atRest reports whether an input has been read as far as this run can: to its end, or until the task waits for
// a table whose time will not move again. Its records then stay for the next run, as an open window does.
func (t *Task) atRest(in *input) bool {
	waitsForGood := t.blocker.why == awaitsTime && t.blocker.input.atEnd()
	return in.atEnd() || in.loaded && waitsForGood
}
