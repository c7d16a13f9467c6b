package rescale

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/state"
)

// way is how the entries of a table get to the new tasks.
type way int

const (
	inPlace  way = iota // the stage keeps its count
	byKey               // each goes to the task of its record key
	byTask              // each goes to the task whose number it bears, or to an heir of that
	toHeirs             // each is copied to all tasks that may need it
	counter             // each new task goes on above all of its sources
	setAside            // by key, and with offsets that are now another partition's
	rebuilt             // an effect's tickets and counts are made anew from its requests
	dropped             // see [stage.findRefills]
)

func (s *stage) wayOf(table *graph.Table) way {
	ofOutbox := func(e *graph.Slow) bool {
		return e.Outbox != nil && (table == e.Outbox.Ready || table == e.Outbox.Counts)
	}
	switch {
	case !s.moves():
		return inPlace
	case slices.ContainsFunc(s.Slow, ofOutbox):
		return rebuilt
	case table.Shape == graph.CounterShape:
		return counter
	case slices.ContainsFunc(s.Queues, func(q *graph.Queue) bool { return q.Table == table && q.Starts }):
		return dropped
	case slices.ContainsFunc(s.Inputs, func(in *graph.Input) bool { return slices.Contains(in.SetAside, table) }):
		return setAside
	case table.Route.ByTask:
		return byTask
	case table.Main().Route.Unknown:
		return toHeirs
	}
	return byKey
}

// router finds the record keys of one table's entries.
type router struct {
	stage    *stage
	table    *graph.Table
	routedBy func([]byte) ([]byte, error)
}

func (s *stage) routerOf(table *graph.Table) router {
	return router{s, table, table.Main().Route.RoutedBy}
}

// recordKey returns nil for an entry that belongs to its task.
func (r router) recordKey(entry []byte) ([]byte, error) {
	key, ok := r.table.UserKey(entry)
	if !ok {
		return nil, failure.Refuse("%w: a key in table %s", state.ErrFormat, r.table.Name)
	}
	key, err := r.table.RecordKey(key)
	if err != nil {
		return nil, r.stage.cannot("%v", err)
	}
	return key, nil
}

func (r router) ownerOf(t *oldTask, entry []byte) (int32, error) {
	key, err := r.recordKey(entry)
	if route := r.table.Route; route.ByTask && err == nil {
		return int32(binary.BigEndian.Uint32(entry[route.Skip-graph.TaskSize:]) % uint32(r.stage.count)), nil
	}
	return r.stage.ownerOf(key, t.partition), err
}

// check returns those of the rules that put an entry where it is, and fails if there are none.
func (r router) check(t *oldTask, entry []byte, rules []partitioner.Rule) ([]partitioner.Rule, error) {
	key, err := r.recordKey(entry)
	switch {
	case err != nil:
		return nil, err
	case key == nil && t.partition >= r.stage.count:
		return nil, r.stage.cannot("%s has an entry that its RoutedBy leaves with task %d, which would be gone", r.table.Owner, t.partition)
	case key == nil:
		return rules, nil
	}
	rules = slices.DeleteFunc(rules, func(rule partitioner.Rule) bool { return rule.Partition(key, r.stage.was()) != t.partition })
	if len(rules) == 0 {
		return nil, r.misplaced(t)
	}
	return rules, nil
}

// misplaced does not quote the key, since it may be personal data.
func (r router) misplaced(t *oldTask) error {
	cause := fmt.Sprintf("task %d has an entry of %s whose key belongs to another task", t.partition, r.table.Owner)
	switch {
	case r.routedBy != nil:
		return r.stage.cannot("%s, by its RoutedBy: that must return the key of the records that use the entry, as it is in the topic", cause)
	case r.table.Main().Route.Chosen:
		return r.stage.cannot("%s: call RoutedBy on it, to say which records each entry belongs with", cause)
	}
	return r.stage.cannot("%s: %s", cause, rebuildRemedy)
}
