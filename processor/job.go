package processor

import (
	"github.com/lockstep-streams/lockstep/internal/graph"
)

// Job is a graph of steps from input topics to outputs. It is also its own first [Stage], named "main".
type Job struct{ declared *graph.Builder }

// NewJob starts a job. Its name is its consumer group's, and the prefix of its internal topics.
// Mistakes in the declarations that follow are reported by [Job.Validate] and before the job connects.
func NewJob(name string) *Job { return &Job{graph.NewBuilder(name)} }

// Stage is a set of inputs with the same partition count and the same partitioning, together with their tables
// and timers. A [*Job] is one; [Job.Stage] and [Rekey] make others.
type Stage interface {
	stage() stage
}

type stage struct {
	job  *graph.Builder
	spec *graph.Stage
}

func (s stage) stage() stage { return s }

// Builder implements [graph.Holder].
func (s stage) Builder() *graph.Builder { return s.job }

func (j *Job) stage() stage { return j.Stage(graph.MainStage).stage() }

// Stage returns the job's stage of that name, which is declared by its first use.
func (j *Job) Stage(name string) Stage { return stage{j.declared, j.declared.Stage(name)} }

// Writes declares topics to which the job's handlers emit. They are then checked at the start, rather than at
// the first record, and appear in what --plan prints. Topics given to [Stream.To] need no declaration.
//
// If the job also reads such a topic, its reader is taken to follow the other stages that have handlers. Where
// several stages pass records on in that way, declare them in order, or use [Emits].
func (j *Job) Writes(topics ...interface{ Name() string }) {
	for _, topic := range topics {
		j.declared.Output(nil, topic.Name())
	}
}

// Emits is [Job.Writes] for the handlers of one stage. A stage that reads one of the topics then follows this one:
// under [Config.UntilEnd] it ends only after it, and its lookups and wall-clock timers wait for it.
func Emits(from Stage, topics ...interface{ Name() string }) {
	s := from.stage()
	for _, topic := range topics {
		s.job.Output(s.spec, topic.Name())
	}
}

// Retire says that this release drops the named input topics, re-keys, tables, timers, windows or joins on purpose.
// Without it, a build that lacks something that an earlier one used is refused.
//
// State in a stage that remains is deleted, and after that the call can go. A stage that goes as a whole, as when
// its re-key is renamed, takes all of its state with it: a table of the same name in another stage starts empty.
// Its topics stay until --remove-retired deletes them, and the call is needed until then.
func (j *Job) Retire(names ...string) { j.declared.Retire(names...) }

// Final says that the inputs are complete. The job runs as with [Config.UntilEnd], and at the end of its inputs event
// time ends too: every window closes and every event-time timer fires. That is for good: to any later run, each
// record is late.
func (j *Job) Final() { j.declared.Final() }

// Validate reports the mistakes in the job's declarations, which must be complete. It does not connect.
func (j *Job) Validate() error {
	_, err := j.declared.Build()
	return err
}

// String prints the job's stages, steps and state. The declarations must be complete.
func (j *Job) String() string {
	plan, _ := j.declared.Build()
	return plan.Text(j.declared.Name())
}

// Mermaid prints the job as a Mermaid flowchart. The declarations must be complete.
func (j *Job) Mermaid() string {
	plan, _ := j.declared.Build()
	return plan.Mermaid()
}
