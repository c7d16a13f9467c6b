package cut

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/state"
)

// Cut is a job's position.
type Cut struct {
	// Naming is that of the topics in the commits.
	Naming graph.Naming
	Taken  time.Time
	Stages []*Stage
}

// Stage has one task for each partition.
type Stage struct {
	Name  string
	Tasks []*Task
}

// Tasks returns those of a stage, which are none if the job has not run it.
func (c *Cut) Tasks(stage string) []*Task {
	if i := slices.IndexFunc(c.Stages, func(s *Stage) bool { return s.Name == stage }); i >= 0 {
		return c.Stages[i].Tasks
	}
	return nil
}

// IsOwn reports whether one of a task's inputs is the job's own topic. The cut holds what waits in such a one, and
// only points into the user's.
func (c *Cut) IsOwn(topic string) bool {
	return names.IsInternal(c.Naming.Job, topic) && topic != names.DeadLetters(c.Naming.Job)
}

// Task is one task's position. It belongs to one goroutine at a time.
type Task struct {
	// Commit is the last. Its number is zero if there has been none.
	Commit changelog.Commit
	// Logged is the offset up to which the changelog has been read.
	Logged int64
	// Largest is the most bytes that one of its entries or waiting records has.
	Largest int

	space   *scratch.Space
	state   *scratch.Spool
	waiting map[string]*backlog // by topic
}

// NewTask returns a task that has done nothing.
func NewTask(space *scratch.Space) *Task {
	return &Task{space: space, state: space.Changelog(), waiting: map[string]*backlog{}}
}

// ErrOvertaken means that a changelog was compacted beyond the offset up to which it was being read. Reading on mends that.
var ErrOvertaken = errors.New("it does not end with a commit record")

// ReadChangelog goes on reading the task's changelog, up to an offset at which no transaction is under way.
func (t *Task) ReadChangelog(ctx context.Context, scan changelog.Scan, p fetch.Partition, end int64) error {
	if end <= t.Logged {
		return nil
	}
	whole := true
	add := func(r *fetch.Record) (bool, error) {
		t.Largest, whole = max(t.Largest, len(r.Key)+len(r.Value)), string(r.Key) == state.CommitKey
		return true, t.state.Add(r.Key, r.Value)
	}
	err := scan(ctx, p, fetch.Span{Start: t.Logged, End: end}, add)
	if err == nil {
		err = t.state.Flush()
	}
	if err == nil {
		t.Logged = end
		t.Commit, err = changelog.LastCommit(t.state.Copy)
	}
	if err == nil && !whole {
		err = ErrOvertaken
	}
	if err != nil {
		return fmt.Errorf("reading changelog %s: %w", p, err)
	}
	return nil
}

// BeginAt gives the task a place in an input of its stage, unless its commit has one.
func (t *Task) BeginAt(stage *graph.Stage, at changelog.Input) {
	if t.Commit.Place(at.Topic) != nil {
		return
	}
	if i := slices.IndexFunc(stage.Inputs, func(in *graph.Input) bool { return in.Name == at.Topic }); i >= 0 {
		at.Fills = append([]string{}, stage.Inputs[i].Fills...)
	}
	t.Commit.Inputs = append(t.Commit.Inputs, at)
}

// Tables lists the task's tables, without those that are being deleted.
func (t *Task) Tables() []string {
	retired := func(name string) bool { return t.Commit.Tables[name] == graph.RetiredShape }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Commit.Tables)), retired)
}

// EachEntry visits a table's entries in key order, until visit fails. The bytes are the caller's to keep.
func (t *Task) EachEntry(table string, visit func(key, value []byte) error) error {
	return t.state.Each(table, visit)
}

// Entry returns the value of one.
func (t *Task) Entry(table string, key []byte) (value []byte, found bool, err error) {
	return t.state.Get(table, key)
}
