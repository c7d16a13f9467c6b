package rescale

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Cluster is the user's topics.
type Cluster interface {
	// Offsets returns one offset for each partition: see [topics.Offset].
	Offsets(ctx context.Context, topic topics.Info, at int64) ([]int64, error)
	Scan(ctx context.Context, p fetch.Partition, span fetch.Span, visit func(*fetch.Record) (more bool, err error)) error
}

// Config is what a [Move] works with.
type Config struct {
	From *cut.Cut
	// Layout is the job that is to go on, with the user's topics. It needs no stages.
	Layout  *layout.Layout
	Cluster Cluster
	Space   *scratch.Space
	Now     time.Time
	// Parallel is how many tasks are worked on at once.
	Parallel int
}

// Move is a rescale that has been checked.
type Move struct {
	config Config
	stages []*stage
	// Warnings say how results may differ from those of a job that had had these counts all along.
	Warnings []string
}

// Counts returns how many tasks each stage would have if the job were new.
func Counts(l *layout.Layout) (map[string]int32, error) {
	counts := map[string]int32{}
	for _, stage := range l.Job.Plan.Stages {
		asked, err := l.Asked(stage)
		if err != nil {
			return nil, err
		}
		if counts[stage.Name] = asked.Partitions; asked.Partitions == 0 {
			counts[stage.Name] = counts[stage.Inputs[0].Writers[0].Name]
		}
	}
	return counts, nil
}

// New refuses a cut that the job would misread, and state that cannot be moved. It writes nothing.
func New(ctx context.Context, config Config) (*Move, error) {
	m := &Move{config: config}
	counts, err := Counts(config.Layout)
	if err != nil {
		return nil, err
	}
	if err := m.checkRelease(); err != nil {
		return nil, failure.Refuse("%w", err)
	}
	for _, spec := range config.Layout.Job.Plan.Stages {
		old := config.From.Tasks(spec.Name)
		if len(old) == 0 {
			continue // It is new, and starts as in any release.
		}
		s := newStage(m, spec, old, counts[spec.Name])
		if err := s.survey(ctx); err != nil {
			return nil, err
		}
		m.stages = append(m.stages, s)
	}
	return m, nil
}

func (m *Move) checkRelease() error {
	plan, job := m.config.Layout.Job.Plan, m.config.From.Naming.Job
	for _, was := range m.config.From.Stages {
		spec := &graph.Stage{Name: was.Name}
		i := slices.IndexFunc(plan.Stages, func(s *graph.Stage) bool { return s.Name == was.Name })
		if i >= 0 {
			spec = plan.Stages[i]
		}
		for _, t := range was.Tasks {
			last := t.Commit
			if i < 0 { // A stage that goes as a whole takes its state along, once its inputs are retired.
				last.Tables = nil
				last.Inputs = slices.DeleteFunc(slices.Clone(last.Inputs), func(in changelog.Input) bool { return names.IsHandover(job, in.Topic) })
			}
			if err := plan.CheckRelease(job, spec, last); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Move) warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// Generation returns what the new generation must record, without its numbers.
func (m *Move) Generation() changelog.Generation {
	g := changelog.Generation{Rules: map[string]partitioner.Rule{}}
	for _, s := range m.stages {
		if s.rule != partitioner.Unnamed {
			g.Rules[s.Name] = s.rule
		}
		for _, in := range s.Inputs {
			if s.hasHandover(in) {
				g.Handovers = append(g.Handovers, in.Name)
			}
		}
	}
	return g
}

// Topic is one that the new generation needs before anything is written.
type Topic struct {
	topics.Spec
	Was     string // the topic whose place it takes, or empty
	Largest int    // at least the bytes of the largest record that is written to it
}

// Topics lists them.
func (m *Move) Topics(to graph.Naming) (all []Topic) {
	from := m.config.Layout.Job.Naming()
	for _, s := range m.stages {
		largest := slices.MaxFunc(s.old, func(a, b *oldTask) int { return a.Largest - b.Largest }).Largest
		all = append(all, Topic{topics.Changelog(to.Changelog(s.Name), s.count), from.Changelog(s.Name), largest})
		for _, in := range s.Inputs {
			if in.Rekey {
				all = append(all, Topic{topics.Repartition(to.Topic(in), s.count), from.Topic(in), largest})
			} else if s.hasHandover(in) {
				all = append(all, Topic{Spec: topics.Handover(to.Handover(in), s.count, s.topicOf(in).MaxBytes())})
			}
		}
		if s.redriven {
			all = append(all, Topic{topics.Repartition(to.Redrive(s.Name), s.count), from.Redrive(s.Name), largest})
		}
	}
	return all
}

// Writer takes a record for the new generation. It may keep it, and is called from several goroutines.
// Each partition's records must be written in the order in which they come.
type Writer func(*kgo.Record) error

// Write writes all but the commit records. It may be called once.
func (m *Move) Write(ctx context.Context, to graph.Naming, write Writer) error {
	for _, s := range m.stages {
		s.to, s.write = to, write
		if err := s.writeAll(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Commit is the first commit of a task in the new generation.
type Commit struct {
	changelog.Commit
	Changelog string
	Partition int32
}

// Commits returns one for each task, once all else is written. Their number must be above any that the job has used.
// A worker that is left over from the last generation then finds offsets for which its changelog has no commit.
func (m *Move) Commits(number uint64, made map[string]topics.Info) (all []Commit) {
	for _, s := range m.stages {
		for p := range s.count {
			c := s.commit(p, made)
			c.Number = number
			if len(c.Inputs) > 0 { // A pattern's widest topic may have gone.
				all = append(all, Commit{c, s.to.Changelog(s.Name), p})
			}
		}
	}
	return all
}

// HighestNumber is that of the latest commit in the cut.
func (m *Move) HighestNumber() (highest uint64) {
	for _, s := range m.stages {
		for _, t := range s.old {
			highest = max(highest, t.last.Number)
		}
	}
	return highest
}

// Summary has a line for each stage.
func (m *Move) Summary() (lines []string) {
	for _, s := range m.stages {
		line := fmt.Sprintf("stage %s: %d partitions", s.Name, s.count)
		if s.moves() {
			line = fmt.Sprintf("stage %s: %d partitions become %d", s.Name, len(s.old), s.count)
		}
		lines = append(lines, fmt.Sprintf("%s, with %d entries of state and %d waiting records", line, s.entries.Load(), s.waiting.Load()))
	}
	return lines
}
