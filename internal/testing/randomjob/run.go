package randomjob

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

const jobName = "job"

// Schedule says how a case is run without a broker. The zero value is live: each record is handled before the next
// is written.
type Schedule struct {
	Backfill bool   `json:"backfill,omitempty"` // all input is there at the start
	Lag      bool   `json:"lag,omitempty"`      // stages stop and catch up
	Crashes  bool   `json:"crashes,omitempty"`  // tasks interleave, commit and crash at random
	Restore  bool   `json:"restore,omitempty"`  // the job goes back to a savepoint; never with a release
	Seed     uint64 `json:"seed,omitempty"`
}

// Run runs a case and compares what it writes with its answer.
func Run(t testing.TB, c *reference.Case, answer reference.Answer, schedule Schedule) (err error) {
	trial := &trial{TB: t}
	defer trial.end(&err)
	options := processortest.Options{Partitions: c.Partitions, DeadLetterErrors: true}
	if schedule.Crashes {
		options.Seed = schedule.Seed + 1
	}
	r := &run{Case: c, Schedule: schedule, driver: processortest.New(trial, Build(jobName, c), options)}
	if c.Release == nil {
		r.feed(c.Input)
	} else {
		r.feed(c.Input[:c.Release.After])
		if !r.stopped() {
			r.driver.Deploy(Build(jobName, &reference.Case{Steps: c.Released()}))
		}
		r.feed(c.Input[c.Release.After:])
	}
	early := slices.Concat(r.kept, r.read())
	r.driver.End()
	if schedule.Crashes {
		r.crash()
	}
	if r.stopped() {
		return fmt.Errorf("the job stopped: %w", r.err)
	}
	if err := Compare(Settle(c, answer, slices.Concat(early, r.read())), answer.All); err != nil {
		return err
	}
	if missing := subtract(answer.Due, Settle(c, answer, early)); len(missing) > 0 {
		return errors.New(list("held back until the end of the input", missing))
	}
	return nil
}

type run struct {
	*reference.Case
	Schedule
	driver *processortest.Driver
	err    error

	savepoint []byte
	kept      []reference.Output // what was written before it
	grown     bool               // the job may have stopped, and awaits its rescale
}

// feed writes records, and leaves the job at rest.
func (r *run) feed(input []reference.Input) {
	if r.Backfill {
		r.driver.Pause()
	}
	stages := stagesOf(r.Case)
	for i, in := range input {
		r.dayTwo(i)
		r.disturb(in, stages)
		processortest.SendMessage(r.driver, topic(jobName, in.Topic), message(r.Case, in))
	}
	r.dayTwo(len(input))
	r.driver.Resume()
	// Half of the runs let the last stage catch up first.
	if r.Seed%2 == 0 {
		slices.Reverse(stages)
	}
	for _, stage := range stages {
		r.driver.ResumeStage(stage.name)
	}
	if r.Rescale != nil || slices.ContainsFunc(r.Steps, func(s reference.Step) bool { return s.Retries || s.Kind == reference.Coalesce }) {
		r.driver.Advance(task.SearchFor + time.Minute) // for all that waits on the clock
	}
}

type numberedStage struct {
	number int
	name   string
}

// stagesOf lists the stages that a case's steps have, and then those that its views add.
func stagesOf(c *reference.Case) (stages []numberedStage) {
	const firstOfViews = 200
	add := func(number int, name string) {
		if !slices.ContainsFunc(stages, func(s numberedStage) bool { return s.name == name }) {
			stages = append(stages, numberedStage{number, name})
		}
	}
	for _, s := range c.Steps {
		if s.Kind == reference.From || s.Kind == reference.Rekey {
			add(s.Stage, stageName(c, s.Stage))
		}
	}
	for i, stage := range planOf(Build(jobName, c)).Stages {
		add(firstOfViews+i, stage.Name)
	}
	return stages
}

// disturb decides by the record, and not by its place, so that a failure stays when other records are taken out.
func (r *run) disturb(before reference.Input, stages []numberedStage) {
	chance := func(what, oneIn int) bool {
		h := fnv.New64a()
		fmt.Fprint(h, r.Seed, what, before.Value, before.Time)
		return h.Sum64()>>20%uint64(oneIn) == 0
	}
	for _, stage := range stages {
		switch {
		case !r.Lag:
		case chance(stage.number, 4):
			r.driver.PauseStage(stage.name)
		case chance(stage.number+100, 5):
			r.driver.ResumeStage(stage.name)
		}
	}
	if r.Crashes && chance(-1, 20) {
		r.crash()
	}
	// Time passes while stages lag, so that a join may forget a deleted row too early. After a rescale that would be
	// longer than any producer takes to learn of it.
	if r.Lag && !r.Backfill && r.Rescale == nil && chance(-2, 6) {
		r.driver.Pause()
		r.driver.Advance(time.Hour)
		r.driver.Resume()
	}
}

func (r *run) crash() {
	if !r.grown && !r.stopped() {
		r.driver.Crash()
	}
}

// stopped notes the error with which the job has stopped, since a restart would forget it.
func (r *run) stopped() bool {
	r.err = cmp.Or(r.err, r.driver.Err())
	return r.err != nil
}

func (r *run) read() (outputs []reference.Output) {
	for _, name := range append(r.Outputs(), brokenPromises) {
		for _, written := range processortest.Read(r.driver, processor.NewTopic(outputName(jobName, name), codec.Bytes, codec.Bytes)) {
			outputs = append(outputs, output(name, written.Key, written.Value))
		}
	}
	for _, letter := range r.driver.DeadLetters() {
		outputs = append(outputs, deadLetter(jobName, letter.Source, letter.Key, letter.Value))
	}
	return outputs
}

// Compare lists the differences between two multisets.
func Compare(got, want []reference.Output) error {
	missing, extra := subtract(want, got), subtract(got, want)
	if len(missing)+len(extra) == 0 {
		return nil
	}
	return errors.New(list("missing", missing) + list("not in the reference", extra))
}

func subtract(from, these []reference.Output) (rest []reference.Output) {
	counts := map[reference.Output]int{}
	for _, o := range these {
		counts[o]++
	}
	for _, o := range from {
		if counts[o]--; counts[o] < 0 {
			rest = append(rest, o)
		}
	}
	return rest
}

func list(title string, outputs []reference.Output) string {
	var lines strings.Builder
	for _, o := range outputs {
		fmt.Fprintf(&lines, "%s: %s %q %q\n", title, o.Topic, o.Key, o.Value)
	}
	return lines.String()
}
