package graph

import (
	"regexp"
	"slices"
	"time"

	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/names"
)

// Plan is a job without its types. It does not change once it runs.
type Plan struct {
	Stages  []*Stage // each after those that feed it
	Globals []*Global
	Outputs []string // the output topics that are known before the job runs
	// ViewOutputs are those of them that a view is written to. Only the last record of each key is part of the answer.
	ViewOutputs []string
	Retired     []string // the input topics and tables that this release drops on purpose
	Final       bool     // the ends of the inputs are the end of event time
	Steps       []Step   // the graph, for people
	Tracer      Code     // nil unless the job's calls are traced
}

// HasStage reports whether the plan has a stage of that name.
func (p *Plan) HasStage(name string) bool {
	return slices.ContainsFunc(p.Stages, func(s *Stage) bool { return s.Name == name })
}

// UsesEventTime reports whether the job's tasks exchange watermarks.
func (p *Plan) UsesEventTime() bool {
	return slices.ContainsFunc(p.Stages, func(s *Stage) bool { return s.Timed })
}

// Code is the typed half of an input or a queue. The graph only carries it: package task says what it is, and runs it.
type Code interface{ IsCode() }

// Step is one node of the graph that a job prints.
type Step struct {
	Stage string `json:"stage"`
	Kind  string `json:"kind"`
	Name  string `json:"name,omitempty"`
	After []int  `json:"after,omitempty"` // the steps that feed it
}

// Stage is a set of co-partitioned inputs with their tables.
type Stage struct {
	Name   string
	Inputs []*Input
	// Pattern is set if the stage reads the topics that match it. Its one input then stands for them: see [Plan.Bind].
	Pattern *regexp.Regexp
	// Partitions is the number of tasks that the job has declared for the stage, or zero.
	Partitions int32

	Tables []*Table
	Queues []*Queue
	Slow   []*Slow
	Rekeys []*Input // the inputs of later stages to which this one sends
	Timed  bool     // it, or a later stage, uses event time

	Horizons []*Horizon
	// MaxTrail is the most by which a stream of the stage trails its watermark.
	MaxTrail int64
	// Handlers is the time of the user's functions that have a Tx, and so of timers and TTL. It trails with the
	// slowest stream that reaches one.
	Handlers    *Horizon
	HasHandlers bool
	// Unordered holds the inputs of other stages that do not wait for this one, though they might have to.
	Unordered map[string]*Input
}

// Stateful reports whether the stage stores anything besides its offsets.
func (s *Stage) Stateful() bool { return len(s.Tables) > 0 }

// ReportsProgress reports whether the stage's offsets say more than how far it has read.
func (s *Stage) ReportsProgress() bool {
	return s.Timed || slices.ContainsFunc(s.Queues, (*Queue).Owes) || slices.ContainsFunc(s.Rekeys, func(to *Input) bool { return to.FromView })
}

// Exposed reports whether one of the stage's tables answers queries.
func (s *Stage) Exposed() bool {
	return slices.ContainsFunc(s.Tables, func(t *Table) bool { return t.Exposed })
}

// Input is one topic that a stage reads: the user's, or that of a re-key.
type Input struct {
	Stage   *Stage
	Name    string // of the topic, or of the re-key
	Rekey   bool
	Writers []*Stage // the stages of this job that write to it; a re-key has one

	Disorder  time.Duration // how far a record may be behind the newest before it
	MaxFuture time.Duration
	IdleAfter time.Duration // zero is never

	// Of a re-key: the inputs of the sending stage that its records come from, by how many milliseconds they trail
	// that stage's watermark, and whether a step has held them until their time had passed.
	Origins []*Input
	Trails  int64
	Held    bool
	// FromView means that the re-key carries a view's changes, of which none may be set aside.
	FromView bool
	// SetAside holds, for each view that the input fills, the keys whose updates were dead-lettered.
	SetAside []*Table

	Lookup     bool     // it fills a lookup in its stage, and so is read ahead of the other inputs
	AsOf       bool     // such a lookup answers as of a record's time
	Shared     bool     // it fills a lookup and feeds other steps too
	Fills      []string // the lookups that its records reach, in any stage
	ReadAhead  bool     // its records reach a MapAsync
	FeedsTimed bool     // its records reach a step that goes by event time

	Types Types // of a re-key
	Keys  Keys
	Code  Code // decodes a record and hands it on

	Records *Records // nil if it carries a view's changes
}

// Topic is the input's topic when the job runs under the given name, without its generation: see [Naming].
func (in *Input) Topic(job string) string {
	if in.Rekey {
		return names.Repartition(job, in.Name)
	}
	return in.Name
}

// KeepsTime reports whether the input has a say in its stage's watermark. A table's input has none, since a table
// may be quiet for ever, unless its updates come only as time passes.
func (in *Input) KeepsTime() bool {
	return in.Stage.Timed && (!in.Lookup || in.FeedsTimed || in.LagsTime())
}

// LagsTime reports whether the input fills a lookup with updates that are made only once their time has passed.
func (in *Input) LagsTime() bool { return in.AsOf && in.Held }

// SendsTime reports whether the input's time is that of the tasks that send to it.
func (in *Input) SendsTime() bool { return in.Rekey && in.KeepsTime() }

// AwaitsWriters reports whether the input's readers need to know when its writers have caught up with their own
// inputs. That the input itself has been read to its end says nothing of that.
func (in *Input) AwaitsWriters() bool {
	onWallClock := slices.ContainsFunc(in.Stage.Queues, func(q *Queue) bool { return q.Wall })
	return len(in.Writers) > 0 && (in.Lookup || onWallClock)
}

// Horizon is the time before which a step takes no more records. It never goes back, even if a release raises its slack.
type Horizon struct {
	Name   string // what it is stored under
	Index  int    // in Stage.Horizons
	Trails int64  // by how much the step's input trails the watermark
	Slack  int64  // the step's grace or history
	// History means that the slack is a history, of which the first release kept none.
	History bool
}

// Table is a named set of keys in a stage's state.
type Table struct {
	Stage   *Stage
	Index   int // in Stage.Tables
	Name    string
	Owner   string // the name that the user gave to what the table is part of
	Shape   string // how its bytes are to be read; a release that changes it is refused
	Expiry  *Queue // if entries expire; each value then starts with the time at which it does
	Rows    bool   // it holds a view: each value has a head, which may say that its key is deleted
	Exposed bool
	ByHand  *ByHand // nil if it is only bookkeeping
	// Settings are those of its step that a release may change, in words.
	Settings string
	Route    Route
	Types    Types
}

// QueueShape is the shape of a table that only orders keys by time, and is read when they fire.
const QueueShape = "queue"

// Queue is a table whose keys begin with a time. An entry is removed, and fired, when the clock reaches its time
// plus Delay. Timers, windows, joins and expiry are all queues.
type Queue struct {
	*Table
	Slot int  // in Stage.Queues
	Wall bool // on the wall clock, not event time
	// Results means that firing passes records on to other steps, so it goes before timers that are due with it.
	Results bool
	// Urgent means that entries are due at once, before anything else. Their times only order them.
	Urgent bool
	// Paged means that entries are due at once, but take turns with the inputs. Their times only order them.
	Paged bool
	// Deferred means that entries are due by the clock, however far the task lags, or else at the end of the inputs.
	Deferred bool
	// Starts means that a release which adds the queue to a stage that has run begins with one empty entry in it.
	Starts bool
	// ForView means that an entry keeps a view up to date, and so may not be set aside.
	ForView bool
	Delay   int64
	Code    Code // handles an entry that is due
}

// IsTimer reports whether entries fire by event time, or by the wall clock as far as the inputs have been handled.
func (q *Queue) IsTimer() bool { return !q.Urgent && !q.Paged && !q.Deferred }

// Owes reports whether an entry stands for results of input that has been read.
func (q *Queue) Owes() bool { return q.Urgent || q.Paged }

// Global is a table that every worker holds whole.
type Global struct {
	Index int // in Plan.Globals
	Topic string
	global.Codecs
}
