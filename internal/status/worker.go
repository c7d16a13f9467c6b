package status

import "time"

// The states of a task.
const (
	Starting  = "starting"
	Restoring = "restoring"
	Running   = "running"
	Standby   = "standby"
	// Unowned is, in a [Job], a task that none of the workers that answered has.
	Unowned = "unowned"
)

// SampleEvery is the time between two samples of a worker's history.
const SampleEvery = 2 * time.Second

// Worker is what one worker is doing.
type Worker struct {
	Job           string    `json:"job"`
	Instance      string    `json:"instance"`
	Address       string    `json:"address"`
	Rack          string    `json:"rack,omitempty"`
	Started       time.Time `json:"started"`
	Generation    int32     `json:"generation"`
	Members       int       `json:"members"`
	Leader        bool      `json:"leader"`
	Outline       string    `json:"outline,omitempty"`        // of its build
	AwaitsRollout bool      `json:"awaits_rollout,omitempty"` // it runs nothing until every worker has that outline
	Unready       string    `json:"unready,omitempty"`        // why /readyz fails

	Committed   uint64 `json:"committed"`   // transactions, since the start
	Uncommitted uint64 `json:"uncommitted"` // those that were aborted, or whose outcome is unknown
	DeadLetters uint64 `json:"dead_letters"`

	Tasks   []Task   `json:"tasks"`
	Stages  []Stage  `json:"stages,omitempty"`
	Steps   []Step   `json:"steps,omitempty"`
	Rounds  []Round  `json:"rounds,omitempty"`  // the latest last
	History []Sample `json:"history,omitempty"` // the latest last
}

// Task is what one worker is doing for one task.
type Task struct {
	Stage     string `json:"stage"`
	Partition int32  `json:"partition"`
	State     string `json:"state"`
	Warm      bool   `json:"warm"` // its copy is close to the end of the changelog

	Waiting        string  `json:"waiting,omitempty"` // what it waits for, other than new input
	WaitingSeconds float64 `json:"waiting_seconds,omitempty"`
	StalledSeconds float64 `json:"stalled_seconds,omitempty"` // for how long it has had work and made no progress

	Lag        int64     `json:"lag"` // offsets from its last commit to the ends of its inputs
	LagSeconds float64   `json:"lag_seconds"`
	Watermark  time.Time `json:"watermark,omitzero"`
	TimeAwaits string    `json:"time_awaits,omitempty"` // the partition or task for lack of which it has no event time

	Restored       int64   `json:"restored"`    // changelog offsets that it has read
	RestoreLag     int64   `json:"restore_lag"` // and those that it has yet to read
	RestoreSeconds float64 `json:"restore_seconds"`

	Calls []Calls `json:"calls,omitempty"`

	// Busy is the share of about the last ten seconds in which it worked, and Steps how that is divided, the largest first.
	// A task that does not run has neither, nor has a sink's.
	Busy  *float64   `json:"busy,omitempty"`
	Steps []StepTime `json:"steps,omitempty"`
}

// StepTime is the share of the recent past that a task spent in one step, without the steps that follow it.
type StepTime struct {
	Step  string  `json:"step"`
	Share float64 `json:"share"`
}

// Calls are those of one MapAsync or effect, since the task was taken over.
type Calls struct {
	Step     string  `json:"step"`
	InFlight int64   `json:"in_flight"`
	Waiting  int64   `json:"waiting"` // records or requests without a result, those in flight included
	Ended    int64   `json:"ended"`
	Failed   int64   `json:"failed"`
	Seconds  float64 `json:"seconds"` // the sum of those that have ended
}

// Stage is one stage of the worker's build.
type Stage struct {
	Name       string   `json:"name"`
	Partitions int32    `json:"partitions"`
	Tables     []string `json:"tables,omitempty"`
}

// Step is one node of the job's graph.
type Step struct {
	Stage string `json:"stage"`
	Kind  string `json:"kind"`
	Name  string `json:"name,omitempty"`
	After []int  `json:"after,omitempty"` // the steps that feed it
}

// Round is one round of the group.
type Round struct {
	Generation int32     `json:"generation"`
	At         time.Time `json:"at"`
	Cause      string    `json:"cause"`
	Seconds    float64   `json:"seconds"`
	Members    int       `json:"members"`
}

// Sample is one moment of a worker's history.
type Sample struct {
	At  int64   `json:"at"`  // in Unix seconds, and a multiple of SampleEvery, so that workers' samples line up
	In  float64 `json:"in"`  // records a second, since the sample before
	Out float64 `json:"out"` // likewise
	Lag int64   `json:"lag"`
}
