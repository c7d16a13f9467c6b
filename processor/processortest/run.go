package processortest

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/layout"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

const (
	// maxCallBytes is what one call may write under the default memory budget.
	maxCallBytes = 24 << 20
	// stepsPerCommit bounds a commit, and maxIdleSteps the steps that may follow one another without reading a record.
	stepsPerCommit = 4096
	maxIdleSteps   = 20_000_000
)

// runner is one task and where it commits.
type runner struct {
	task         *task.Task
	stage        *graph.Stage
	inputs       []topics.Info
	keys         task.KeyCheck
	changelog    *topic
	partition    int32
	commitOffset int64 // of its last commit record
	calls        []slowCall
}

// run steps and commits every task until none has anything left to do.
func (d *Driver) run() {
	d.t.Helper()
	idleSteps := 0
	for busy := true; busy && !d.paused && d.err == nil; {
		if d.tasks == nil {
			d.start()
		}
		busy = false
		for _, r := range d.shuffled() {
			steps, more := d.step(r)
			if d.err == nil && d.runCalls(r) {
				more = true
			}
			if d.chance(40) && steps > 0 && d.err == nil {
				d.crashAtRandom()
				busy = true
				break
			}
			// Now and then the work is left to pile up, so that a crash has more to lose.
			if more && d.chance(3) {
				busy = true
				continue
			}
			read, committed := d.commit(r)
			if idleSteps += steps; read {
				idleSteps = 0
			}
			busy = busy || more || committed
		}
		busy = busy || d.upstream.owesNews() || d.sitOutPause() || d.endNextStage()
		if idleSteps > maxIdleSteps {
			d.t.Fatal("processortest: the job never comes to rest; does a timer set itself to a time that has passed?")
		}
	}
}

func (d *Driver) chance(oneIn int) bool { return d.random != nil && d.random.IntN(oneIn) == 0 }

func (d *Driver) shuffled() []*runner {
	tasks := slices.DeleteFunc(slices.Clone(d.tasks), func(r *runner) bool { return d.lags(r.stage) })
	if d.random != nil {
		d.random.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	}
	return tasks
}

func (d *Driver) step(r *runner) (steps int, more bool) {
	limit := stepsPerCommit
	if d.random != nil {
		limit = 1 + d.random.IntN(1<<d.random.IntN(6))
	}
	for ; steps < limit && d.err == nil; steps++ {
		if more, d.err = r.task.Step(context.Background()); !more {
			r.task.Trim()
			break
		}
	}
	return steps, more && d.err == nil
}

// commit reports whether the task had read a record, and whether it had any work at all.
func (d *Driver) commit(r *runner) (read, committed bool) {
	work := r.task.Seal(d.now, d.chance(4))
	if work == nil {
		return false, false
	}
	defer work.Release()
	var records []kgo.Record
	for block := range work.Blocks() {
		records, _ = work.Block(records, block, d.now)
	}
	for _, record := range records {
		to := d.topic(record.Topic)
		to.output = true
		// The commit record comes last.
		r.commitOffset = to.append(&record)
	}
	if work.Number > 0 {
		d.upstream.committed(r.partition, work.Inputs, work.Metadata)
		r.task.Committed(work)
		task.EndSpans(task.TracedCommit{Began: time.Now(), Outcome: "committed", Records: work.Len()}, work)
		d.endPauses = 0
	}
	d.must(work.Checkpoint.Committed(r.commitOffset, d.now))
	return work.Counts.In > 0, work.Number > 0
}

func (d *Driver) crashAtRandom() {
	if d.halt(); d.chance(3) {
		d.wipe()
	}
}

func (d *Driver) halt() {
	for _, r := range d.tasks {
		r.task.Halt()
		r.task.DropSpans()
	}
	d.tasks = nil
}

func (d *Driver) wipe() {
	for _, c := range d.db.Copies() {
		d.must(c.Drop())
	}
}

func (d *Driver) start() {
	d.bind()
	d.upstream = newUpstream(d)
	var l *layout.Layout
	if l, d.err = d.layOut(); d.err != nil {
		return
	}
	for _, spec := range d.plan.Stages {
		stage := l.Stages[spec.Name]
		keys := d.newKeyCheck(spec, stage.Partitions)
		for partition := range stage.Partitions {
			r := &runner{stage: stage.SpecOf(partition), inputs: stage.InputsOf(partition), keys: keys, changelog: d.topic(stage.Changelog.Name), partition: partition}
			if d.err = d.takeOver(r); d.err != nil {
				d.halt()
				return
			}
			d.tasks = append(d.tasks, r)
		}
	}
}

func (d *Driver) takeOver(r *runner) error {
	local := d.restore(r)
	last, err := changelog.LastCommit(local)
	d.must(err)
	if err := d.plan.CheckRelease(d.job, r.stage, last); err != nil {
		return err
	}
	env := task.Env{
		Job: d.job, Generation: d.generation, Plan: &d.plan, Stage: r.stage, Partition: r.partition, Copy: local, Start: last, Changelog: &r.changelog.Topic,
		Topic:    func(_ context.Context, name string) (*task.Topic, error) { return &d.topic(name).Topic, nil },
		Lookup:   d.lookup,
		Upstream: d.upstream,
		Slow:     d.slowEnv(r),
		Now:      func() time.Time { return d.now },
		Moment:   d.moment,
		Finished: func(int) {}, Logger: slog.New(slog.DiscardHandler),
		DeadLetters: d.options.DeadLetterErrors, UntilEnd: d.ending, Eager: true, MaxCallBytes: maxCallBytes,
	}
	env.Start.Inputs = nil
	open := func(input int, offset int64) task.Feed {
		return &feed{d.topic(r.inputs[input].Name), r.partition, offset}
	}
	for i, in := range r.inputs {
		at := changelog.Input{Topic: in.Name, Offset: d.topic(in.Name).starts[r.partition]}
		if was := last.Place(in.Name); was != nil {
			at = *was
		} else {
			env.NeedsCommit = true
		}
		at.Partitions = in.Partitions
		env.Start.Inputs, env.Feeds = append(env.Start.Inputs, at), append(env.Feeds, open(i, at.Offset))
	}
	env.ReadAgain = func(input int, offset int64) (task.Feed, func()) { return open(input, offset), func() {} }
	r.keys.Guard(context.Background(), &env)
	r.task, err = task.New(env)
	d.must(err)
	d.upstream.committed(r.partition, last.Inputs, last.OffsetMetadata())
	d.setEnds(r)
	return nil
}

// inputsOf names the topics that a stage reads. After those that it declares come its redrive topic and its handover topics.
func (d *Driver) inputsOf(stage *graph.Stage) (topics []string) {
	for _, in := range stage.Inputs {
		topics = append(topics, d.naming().Topic(in))
	}
	if redrive := d.naming().Redrive(stage.Name); d.topics[redrive] != nil {
		topics = append(topics, redrive)
	}
	return append(topics, d.naming().Handovers(stage)...)
}

// endNextStage gives one more stage its ends, once those before it have come to rest at theirs.
func (d *Driver) endNextStage() bool {
	if !d.ending || d.ended == len(d.plan.Stages) {
		return false
	}
	d.ended++
	for _, r := range d.tasks {
		d.setEnds(r)
	}
	return true
}

func (d *Driver) setEnds(r *runner) {
	if !d.ending || slices.Index(d.stageNames(), r.stage.Name) >= d.ended {
		return
	}
	for i, in := range r.inputs {
		end := int64(len(d.topic(in.Name).logs[r.partition]))
		r.task.SetEnd(i, task.End{Offset: end, At: d.endedAt, Time: task.Never})
	}
}

func (d *Driver) restore(r *runner) *state.Copy {
	source := state.Source{Topic: r.changelog.Name, Partition: r.partition}
	local := d.db.Find(source)
	if local == nil {
		local = d.db.Create(source, d.now)
	}
	log, restorer := r.changelog.logs[r.partition], local.Restore("")
	for _, record := range log[local.Position().Next:] {
		_, err := restorer.Add(record.Offset, record.Key, record.Value)
		d.must(err)
	}
	d.must(restorer.Save(int64(len(log)), d.now))
	return local
}
