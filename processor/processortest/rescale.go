package processortest

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/cut"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/rescale"
	"github.com/lockstep-streams/lockstep/internal/scratch"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/state"
)

// AddPartitions gives a topic so many partitions in all. What is sent from then on is placed by the new count. A job
// that keeps state for the topic stops, as on Kafka, until [Driver.Rescale].
func (d *Driver) AddPartitions(topic string, total int) {
	d.t.Helper()
	if total < int(d.topic(topic).count()) || total > coordinator.MaxTasks {
		d.t.Fatalf("processortest: topic %s has %d partitions, and cannot be given %d", topic, d.topic(topic).count(), total)
	}
	d.halt()
	d.provide(topic, int32(total))
	d.run()
}

// Rescale moves the job's state to the partition counts that its inputs and its code have now, as --rescale does, and
// starts it again. If that is refused, nothing changes and [Driver.Err] says why.
func (d *Driver) Rescale() {
	d.t.Helper()
	d.switchTo(func(space *scratch.Space) (*cut.Cut, error) { return d.cut(space), nil })
}

// Save returns a savepoint of all that the job has committed, as --save does.
func (d *Driver) Save() []byte {
	d.t.Helper()
	var savepoint bytes.Buffer
	d.inScratch(func(space *scratch.Space) {
		_, err := d.cut(space).Save(&savepoint)
		d.must(err)
	})
	return savepoint.Bytes()
}

// Restore takes the job back to a savepoint, as --restore does, and starts it again. What it has written stays, and
// is written again. If the savepoint is refused, nothing changes and [Driver.Err] says why.
func (d *Driver) Restore(savepoint []byte) {
	d.t.Helper()
	d.switchTo(func(space *scratch.Space) (*cut.Cut, error) {
		loaded, _, err := cut.Load(bytes.NewReader(savepoint), space)
		if err == nil {
			err = d.checkHolds(loaded)
		}
		return loaded, err
	})
}

func (d *Driver) checkHolds(c *cut.Cut) error {
	for _, stage := range c.Stages {
		for p, t := range stage.Tasks {
			for _, in := range t.Commit.Inputs {
				if c.IsOwn(in.Topic) {
					continue
				}
				if logs := d.topic(in.Topic).logs; p >= len(logs) || in.Offset > int64(len(logs[p])) {
					return fmt.Errorf("the savepoint has read more of %s[%d] than this driver was sent", in.Topic, p)
				}
			}
		}
	}
	return nil
}

func (d *Driver) inScratch(use func(*scratch.Space)) {
	space, err := scratch.InMemory()
	d.must(err)
	defer func() { d.must(space.Close()) }()
	use(space)
}

func (d *Driver) cut(space *scratch.Space) *cut.Cut {
	ctx, c := context.Background(), &cut.Cut{Naming: d.naming(), Taken: d.now}
	for _, spec := range d.plan.Stages {
		log := d.topics[d.naming().Changelog(spec.Name)]
		if log == nil {
			continue
		}
		stage := &cut.Stage{Name: spec.Name}
		for p := range log.count() {
			t := cut.NewTask(space)
			d.must(t.ReadChangelog(ctx, logs{d}.Scan, fetch.Partition{Topic: log.Name, Index: p}, int64(len(log.logs[p]))))
			for _, name := range d.inputsOf(spec) {
				in := d.topics[name]
				if in == nil || p >= in.count() {
					continue
				}
				t.BeginAt(spec, changelog.Input{Topic: name, Partitions: in.count(), Offset: in.starts[p]})
				if c.IsOwn(name) {
					d.must(t.ReadWaiting(ctx, logs{d}.Scan, fetch.Partition{Topic: name, Index: p}, int64(len(in.logs[p]))))
				}
			}
			stage.Tasks = append(stage.Tasks, t)
		}
		c.Stages = append(c.Stages, stage)
	}
	return c
}

// switchTo writes a cut as the job's next generation.
func (d *Driver) switchTo(read func(*scratch.Space) (*cut.Cut, error)) {
	d.t.Helper()
	d.halt()
	d.bind()
	var refusal error
	d.inScratch(func(space *scratch.Space) {
		var from *cut.Cut
		if from, refusal = read(space); refusal != nil {
			return
		}
		var move *rescale.Move
		config := rescale.Config{From: from, Layout: d.found(), Cluster: logs{d}, Space: space, Now: d.now, Parallel: 1}
		if move, refusal = rescale.New(context.Background(), config); refusal == nil {
			d.write(move)
		}
	})
	if d.err, d.errSeen = refusal, false; refusal == nil {
		d.Crash()
	}
}

func (d *Driver) write(move *rescale.Move) {
	next := move.Generation()
	next.Number = d.generation.Number + 1
	d.generation = next
	for _, topic := range move.Topics(d.naming()) {
		d.provide(topic.Name, topic.Partitions)
	}
	write := func(r *kgo.Record) error {
		r.Timestamp = d.now
		d.topic(r.Topic).append(r)
		return nil
	}
	d.must(move.Write(context.Background(), d.naming(), write))
	for _, c := range move.Commits(1, nil) {
		d.must(write(&kgo.Record{Topic: c.Changelog, Partition: c.Partition, Key: []byte(state.CommitKey), Value: c.Encode()}))
	}
}

// logs implements [rescale.Cluster].
type logs struct{ *Driver }

func (l logs) Offsets(_ context.Context, topic topics.Info, at int64) ([]int64, error) {
	offsets := make([]int64, topic.Partitions)
	for p := range offsets {
		if at != topics.LogStart {
			offsets[p] = int64(len(l.topic(topic.Name).logs[p]))
		}
	}
	return offsets, nil
}

func (l logs) Scan(_ context.Context, p fetch.Partition, span fetch.Span, visit func(*fetch.Record) (bool, error)) error {
	for _, r := range l.topic(p.Topic).logs[p.Index][span.Start:span.End] {
		if more, err := visit(&r); !more || err != nil {
			return err
		}
	}
	return nil
}
