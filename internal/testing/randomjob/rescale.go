package randomjob

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
)

// rescaleTries is how many rescales are drawn for a job, until one leaves its answer determined.
const rescaleTries = 12

// Rescaled returns the case with a rescale in mid-run. If none leaves the answer determined, it returns nil.
func Rescaled(c *reference.Case, seed uint64) *reference.Case {
	random := rand.New(rand.NewPCG(seed, 2))
	for range rescaleTries {
		rescaled := clone(withoutRelease(c))
		drawRescale(rescaled, random)
		if _, err := reference.Solve(rescaled); err == nil {
			return rescaled
		}
	}
	return nil
}

func drawRescale(c *reference.Case, random *rand.Rand) {
	x := &reference.Rescale{To: c.Partitions + 1 + random.IntN(c.Partitions+1), Grown: random.IntN(len(c.Input) + 1), Stateful: statefulInputs(c)}
	x.After = min(len(c.Input), x.Grown+random.IntN(1<<random.IntN(5)))
	if slices.ContainsFunc(c.Steps, func(s reference.Step) bool { return s.Kind == reference.Timeout }) {
		x.After = len(c.Input) // Only for the records that a rescale itself hands over is it fixed when such a timer fires.
	}
	if random.IntN(2) == 0 {
		x.Rekeys = 1 + random.IntN(5)
	}
	c.Rescale = x
	// Each key has one producer, which may learn of the new count late.
	learns := map[string]int{}
	for i := x.Grown; i < len(c.Input); i++ {
		in := &c.Input[i]
		if _, drawn := learns[in.Key]; !drawn {
			learns[in.Key] = x.Grown + random.IntN(2)*random.IntN(len(c.Input))
		}
		switch from, _ := makerOf(c, in.Topic); {
		case from.Kind != reference.From, i < learns[in.Key]:
		case in.Key == "":
			in.Partition = random.IntN(x.To)
		default:
			in.Partition = reference.PartitionOf(in.Key, x.To)
		}
	}
}

func planOf(job *processor.Job) *graph.Plan {
	plan, _ := job.Stage(graph.MainStage).(graph.Holder).Builder().Build() // The driver reports any mistake.
	return plan
}

func statefulInputs(c *reference.Case) (inputs []string) {
	for _, stage := range planOf(Build(jobName, c)).Stages {
		for _, in := range stage.Inputs {
			if name, users := strings.CutPrefix(in.Name, topicName(jobName, "")); users && stage.Stateful() {
				inputs = append(inputs, name)
			}
		}
	}
	return inputs
}

// afterRescale builds the job with the counts that its re-keys have from then on.
func afterRescale(c *reference.Case) *processor.Job {
	job := Build(jobName, c)
	for _, stage := range planOf(Build(jobName, c)).Stages {
		if c.Rescale.Rekeys > 0 && !slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return !in.Rekey }) {
			processor.Partitions(job.Stage(stage.Name), c.Rescale.Rekeys)
		}
	}
	return job
}

// dayTwo does what is due before the input record with the given index: it grows the topics, saves, restores or rescales.
func (r *run) dayTwo(index int) {
	x := r.Rescale
	if r.Restore && index == r.saveAt() {
		r.kept = append(r.kept, r.read()...)
		r.savepoint = r.driver.Save()
	}
	if x != nil && index == x.Grown {
		r.stopped()
		r.grown = true
		for _, s := range r.Steps {
			if s.Kind == reference.From {
				r.driver.AddPartitions(topicName(jobName, s.Name), x.To)
			}
		}
	}
	if index != r.restoreAt() || x == nil && !r.Restore {
		return
	}
	if x != nil {
		r.driver.Deploy(afterRescale(r.Case))
	}
	if r.Restore {
		r.read() // The job writes that again.
		r.driver.Restore(r.savepoint)
	} else {
		r.driver.Rescale()
	}
	r.grown = false
	r.stopped()
}

// restoreAt is where the job goes back to its savepoint, or is rescaled. With both, the restore does the rescale.
func (r *run) restoreAt() int {
	if r.Rescale != nil {
		return r.Rescale.After
	}
	return r.saveAt() + int(r.Seed/7)%(len(r.Input)-r.saveAt()+1)
}

func (r *run) saveAt() int {
	if r.Rescale != nil {
		return int(r.Seed) % (r.Rescale.Grown + 1)
	}
	return int(r.Seed) % (len(r.Input) + 1)
}
