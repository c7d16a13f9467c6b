package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep-streams/lockstep/internal/names"
)

// MainStage is the stage that the job itself stands for.
const MainStage = "main"

// HandlersHorizon is what [Stage.Handlers] is stored under. No user can choose that name.
const HandlersHorizon = "-"

// defaultMaxFuture is how far ahead of the clock an event may be, unless its input says otherwise.
const defaultMaxFuture = time.Hour

// Builder collects a job's declarations. Mistakes are kept, and reported together by Build.
type Builder struct {
	name     string
	plan     Plan
	stored   map[string]bool     // the names that state is stored under
	writes   map[string][]*Stage // output topics, by the stages known to write to them
	unplaced map[string]bool     // output topics that a handler of any stage may write to
	ahead    map[int]bool        // the steps that run ahead of their record's turn
	last     []func()
	mistakes []error

	once sync.Once
	err  error
}

// Holder is how the project's own packages get at a job's declarations. Every stage of package processor is one.
type Holder interface{ Builder() *Builder }

// NewBuilder starts a job.
func NewBuilder(name string) *Builder {
	b := &Builder{name: name, stored: map[string]bool{}, writes: map[string][]*Stage{}, unplaced: map[string]bool{}, ahead: map[int]bool{}}
	b.Stage(MainStage)
	return b
}

// Name is the job's name in the code.
func (b *Builder) Name() string { return b.name }

// Refuse notes a mistake, if err is not nil.
func (b *Builder) Refuse(err error) {
	if err != nil {
		b.mistakes = append(b.mistakes, err)
	}
}

// Last runs f when everything has been declared.
func (b *Builder) Last(f func()) { b.last = append(b.last, f) }

// Stage returns the stage of that name, declaring it if need be.
func (b *Builder) Stage(name string) *Stage {
	if i := slices.IndexFunc(b.plan.Stages, func(s *Stage) bool { return s.Name == name }); i >= 0 {
		return b.plan.Stages[i]
	}
	b.Refuse(names.Check("stage", name))
	s := &Stage{Name: name}
	s.Handlers = b.Horizon(s, Horizon{Name: HandlersHorizon})
	b.plan.Stages = append(b.plan.Stages, s)
	return s
}

// Step adds a node to the printed graph and returns its number.
func (b *Builder) Step(stage *Stage, kind, name string, after ...int) int {
	b.plan.Steps = append(b.plan.Steps, Step{Stage: stage.Name, Kind: kind, Name: name, After: after})
	return len(b.plan.Steps) - 1
}

// Input declares that a stage reads a topic or, if from is not nil, a re-key from that stage.
func (b *Builder) Input(stage *Stage, name string, from *Stage) *Input {
	in := &Input{Stage: stage, Name: name, Rekey: from != nil, MaxFuture: defaultMaxFuture}
	for _, s := range b.plan.Stages {
		if slices.ContainsFunc(s.Inputs, func(other *Input) bool { return other.Topic(b.name) == in.Topic(b.name) }) {
			b.Refuse(fmt.Errorf("%q is read twice: a job has one offset for each input, so read it once and add both steps to that stream", name))
		}
	}
	if from != nil {
		b.Refuse(names.Check("re-key", name))
		in.Writers, from.Rekeys = []*Stage{from}, append(from.Rekeys, in)
	}
	stage.Inputs = append(stage.Inputs, in)
	return in
}

// Output declares a topic that the job writes to. The stage is nil if it is not known.
func (b *Builder) Output(stage *Stage, topic string) {
	if !slices.Contains(b.plan.Outputs, topic) {
		b.plan.Outputs = append(b.plan.Outputs, topic)
	}
	if stage != nil {
		b.writes[topic] = append(b.writes[topic], stage)
	} else {
		b.unplaced[topic] = true
	}
}

// ViewOutput is Output for the changes of a view.
func (b *Builder) ViewOutput(stage *Stage, topic string) {
	b.Output(stage, topic)
	b.plan.ViewOutputs = append(b.plan.ViewOutputs, topic)
}

// Table declares one of the tables of what the user named owner. Part is empty for its main table, which must be
// declared first in its stage.
func (b *Builder) Table(stage *Stage, owner, part, shape string) *Table {
	t := &Table{Stage: stage, Index: len(stage.Tables), Name: owner, Owner: fmt.Sprintf("%q", owner), Shape: shape}
	if part == "" {
		b.Refuse(names.Check("state", owner))
	} else {
		t.Name += "/" + part
	}
	if b.stored[t.Name] && part == "" {
		b.Refuse(fmt.Errorf("the name %q is used twice: each table, timer, window and join needs its own", owner))
	}
	b.stored[t.Name] = true
	stage.Tables = append(stage.Tables, t)
	return t
}

// Queue makes a queue of a table. Of those that are due together, the one declared first fires first.
func (b *Builder) Queue(q Queue) *Queue {
	q.Slot = len(q.Stage.Queues)
	q.KeyAfter(timeSize)
	q.Stage.Queues = append(q.Stage.Queues, &q)
	return &q
}

// Horizon declares a horizon in a stage.
func (b *Builder) Horizon(stage *Stage, h Horizon) *Horizon {
	h.Index = len(stage.Horizons)
	stage.Horizons = append(stage.Horizons, &h)
	return &h
}

// Retire declares input topics and stored names that this release drops.
func (b *Builder) Retire(names ...string) { b.plan.Retired = append(b.plan.Retired, names...) }

// Final declares that the inputs are complete.
func (b *Builder) Final() { b.plan.Final = true }

// Build validates the job. Later declarations have no effect.
func (b *Builder) Build() (*Plan, error) {
	b.once.Do(func() {
		for _, f := range b.last {
			f()
		}
		b.check()
		b.order()
		if len(b.mistakes) > 0 {
			b.err = fmt.Errorf("job %s: %s", b.name, strings.ReplaceAll(errors.Join(b.mistakes...).Error(), "\n", "; "))
		}
	})
	return &b.plan, b.err
}

func (b *Builder) check() {
	b.plan.Stages = slices.DeleteFunc(b.plan.Stages, func(s *Stage) bool { return len(s.Inputs)+len(s.Tables) == 0 })
	if len(b.plan.Stages) == 0 {
		b.Refuse(errors.New("it reads no topic: call processor.From"))
	}
	for _, s := range b.plan.Stages {
		if len(s.Inputs) == 0 {
			b.Refuse(fmt.Errorf("stage %s has %s and no input: declare it in the stage that uses it", s.Name, s.Tables[0].Owner))
		}
		for _, in := range s.Inputs {
			if !in.Rekey {
				in.Writers = slices.Clone(b.writes[in.Name])
			}
			if slices.Contains(b.plan.Retired, in.Name) && !in.Rekey {
				b.Refuse(fmt.Errorf("%q is both read and retired", in.Name))
			}
		}
	}
	for _, name := range b.plan.Retired {
		if b.stored[name] {
			b.Refuse(fmt.Errorf("%q is both used and retired", name))
		}
	}
}
