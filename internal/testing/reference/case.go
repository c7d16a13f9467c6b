package reference

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Case is a job with its input. Keys and values are strings, and times and durations are milliseconds.
type Case struct {
	Partitions int      `json:"partitions"` // of every topic
	Steps      []Step   `json:"steps"`      // each after those that it reads
	Input      []Input  `json:"input"`      // in the order of writing
	Release    *Release `json:"release,omitempty"`
	Rescale    *Rescale `json:"rescale,omitempty"` // never with a release
}

// Release replaces the job, while it is at rest, by one with other settings.
type Release struct {
	After int              `json:"after"` // this many input records
	Grace map[string]int64 `json:"grace"` // by step
}

// Input is one record of a topic. An empty key is null, and an empty value is a tombstone.
type Input struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Key       string `json:"key"`
	Value     string `json:"value"`
	Time      int64  `json:"time"`
}

// FarFuture is a time that is more than MaxFuture ahead of any clock.
const FarFuture = 1 << 41

// Kind is a kind of step.
type Kind string

// The built-in steps. From and Global read the topic that has the step's name.
const (
	From        Kind = "from"
	Filter      Kind = "filter"
	Branch      Kind = "branch"
	Map         Kind = "map"
	FlatMap     Kind = "flat-map"
	Async       Kind = "async" // a Map by MapAsync, in batches of Size if it has one
	Merge       Kind = "merge"
	Rekey       Kind = "rekey"
	Distinct    Kind = "distinct" // within Size
	Tumbling    Kind = "tumbling"
	Hopping     Kind = "hopping"
	Sessions    Kind = "sessions" // with a gap of Size
	Sliding     Kind = "sliding"
	Days        Kind = "days"         // of a zone whose midnight is the time zero; its Size is [Day]
	JoinStreams Kind = "join-streams" // see [Step.Reach]
	AsLookup    Kind = "as-lookup"
	AsLatest    Kind = "as-latest"
	Global      Kind = "global"
	Join        Kind = "join" // of a stream and a table
)

// Day is the Size of [Days].
const Day = 24 * 60 * 60 * 1000

// The steps of views. Those up to GroupStream give one. Their Stage is the highest of their inputs', wherever they run.
const (
	AsView      Kind = "as-view"
	Apply       Kind = "apply" // each record is appended to its key's row, or deletes it
	FilterView  Kind = "filter-view"
	MapView     Kind = "map-view"
	Coalesce    Kind = "coalesce"
	JoinViews   Kind = "join-views"
	ForeignJoin Kind = "foreign-join" // to one of Size keys, or to none
	GroupBy     Kind = "group-by"     // into Size groups, with every kind of column
	GroupStream Kind = "group-stream"
	Changes     Kind = "changes"     // the stream of a view's
	ViewLookup  Kind = "view-lookup" // a table, from a view in an earlier stage
	ViewTable   Kind = "view-table"  // AsLatest, by way of a view in the same stage
)

// The steps that stand for a user's own code. All but Get and Number end a chain, and emit to the topic of their name.
const (
	Get     Kind = "get"     // a left join by Lookup.Get, in a Map
	Number  Kind = "number"  // a Map that numbers each key's records
	Count   Kind = "count"   // emits each key's count so far
	Buckets Kind = "buckets" // collects records by Size, and sets a timer at each bucket's end
	Timeout Kind = "timeout" // collects records until a timer fires, which each sets to Size after its time
	Effect  Kind = "effect"  // requests an effect for each record, and emits its outcome; ByKey numbers a key's outcomes
	Recall  Kind = "recall"  // emits what a table with a TTL of Size holds for the key, and then may put the record
)

// JoinKind says what becomes of a record without a match.
type JoinKind string

// The kinds of join.
const (
	Inner JoinKind = "inner"
	Left  JoinKind = "left"
	Outer JoinKind = "outer"
)

// By says what the function of an EventTime, a Rekey or a Distinct looks at.
type By string

// A Distinct without one has no id function, and an input without one goes by its timestamps.
const (
	ByKey   By = "key"
	ByValue By = "value"
)

// Step is one step of a job. Its results are the stream of its name. A stream that no step reads is written to the
// topic of its name.
type Step struct {
	Name  string   `json:"name"`
	Kind  Kind     `json:"kind"`
	In    []string `json:"in,omitempty"`
	Stage int      `json:"stage,omitempty"` // of its results; a re-key leads to a higher number

	Disorder int64    `json:"disorder,omitempty"`
	Size     int64    `json:"size,omitempty"`
	Hop      int64    `json:"hop,omitempty"`
	Grace    int64    `json:"grace,omitempty"`   // or the history, which may be DefaultHistory
	Correct  int64    `json:"correct,omitempty"` // for how long a window has corrections
	Short    int64    `json:"short,omitempty"`   // see [Step.Reach]
	Join     JoinKind `json:"join,omitempty"`
	By       By       `json:"by,omitempty"`

	Guarded     bool `json:"guarded,omitempty"`      // its function first tests for a tombstone and a null key
	Rejects     bool `json:"rejects,omitempty"`      // a Map or a slow call fails on some values
	Retries     bool `json:"retries,omitempty"`      // the first try of some slow calls fails
	EveryUpdate bool `json:"every_update,omitempty"` // of a window
	SpanOnly    bool `json:"span_only,omitempty"`    // a window's result does not show its fold
	KeepLate    bool `json:"keep_late,omitempty"`    // its late records are a stream, and not dead letters
	Bare        bool `json:"bare,omitempty"`         // a re-key takes windows and pairs with no Map before it
	FoldsFirst  bool `json:"folds_first,omitempty"`  // a re-key and its window are one AggregateBy, if they allow that
	ByPattern   bool `json:"by_pattern,omitempty"`   // an input is read by a pattern, if its stage allows that
	Plain       bool `json:"plain,omitempty"`        // its streams are written by To, and so without their times
}

// DefaultHistory leaves a history unset.
const DefaultHistory = -1

// Side is the name of the step's second stream: its late records, or the "no" of a Branch.
func (s Step) Side() string { return s.Name + "-side" }

// Streams names the streams that the step gives.
func (s Step) Streams() []string {
	switch {
	case s.IsTable(), s.IsHandler(), s.IsView():
		return nil
	case s.KeepLate, s.Kind == Branch:
		return []string{s.Name, s.Side()}
	}
	return []string{s.Name}
}

// IsTable reports whether the step gives a lookup.
func (s Step) IsTable() bool { return s.is(AsLookup, AsLatest, Global, ViewLookup, ViewTable) }

// IsView reports whether the step gives a view. One that no step reads is written to the topic of its name.
func (s Step) IsView() bool {
	return s.is(AsView, Apply, FilterView, MapView, Coalesce, JoinViews, ForeignJoin, GroupBy, GroupStream)
}

// ReadsViews reports whether the step's inputs are views.
func (s Step) ReadsViews() bool {
	return s.is(FilterView, MapView, Coalesce, JoinViews, ForeignJoin, GroupBy, Changes, ViewLookup)
}

// Reach is how much earlier, and how much later, than a left record its match may be in a stream join. Both are Size,
// but a positive Short is taken off the first, and a negative one off the second.
func (s Step) Reach() (before, after int64) {
	return s.Size - max(s.Short, 0), s.Size + min(s.Short, 0)
}

// IsHandler reports whether the step ends a chain.
func (s Step) IsHandler() bool { return s.is(Count, Buckets, Timeout, Recall, Effect) }

// IsWindow reports whether the step is an Aggregate.
func (s Step) IsWindow() bool { return s.is(Tumbling, Hopping, Sessions, Sliding, Days) }

// HasGrace reports whether the step has a grace or a history.
func (s Step) HasGrace() bool { return s.IsWindow() || s.is(JoinStreams, Distinct, AsLookup) }

func (s Step) is(kinds ...Kind) bool { return slices.Contains(kinds, s.Kind) }

// Readers returns the steps that read a stream or a table.
func (c *Case) Readers(name string) (readers []Step) {
	for i := range c.Steps {
		if slices.Contains(c.Steps[i].In, name) {
			readers = append(readers, c.Steps[i])
		}
	}
	return readers
}

// Outputs names the topics that the job writes.
func (c *Case) Outputs() (topics []string) {
	for _, s := range c.Steps {
		if s.IsHandler() || s.IsView() && len(c.Readers(s.Name)) == 0 {
			topics = append(topics, s.Name)
		}
		for _, stream := range s.Streams() {
			if len(c.Readers(stream)) == 0 {
				topics = append(topics, stream)
			}
		}
	}
	return topics
}

// Released returns the steps as they are after the release.
func (c *Case) Released() []Step {
	steps := slices.Clone(c.Steps)
	if c.Release == nil {
		return steps
	}
	for i, s := range steps {
		if grace, changed := c.Release.Grace[s.Name]; changed {
			steps[i].Grace = grace
		}
	}
	return steps
}

// String is the case as JSON, with a line for each step and record.
func (c *Case) String() string {
	text, err := json.Marshal(c)
	if err != nil {
		return fmt.Sprint(err)
	}
	return strings.NewReplacer(`{"name"`, "\n  "+`{"name"`, `{"topic"`, "\n  "+`{"topic"`, `],"input"`, "\n"+`],"input"`).Replace(string(text))
}
