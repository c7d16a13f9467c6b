package processortest

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/state"
)

// Redrive sends the dead letters back to their stages, as `lockstep dlq redrive` does, and returns how many it sent.
// Each is sent once: a record that fails again is a new letter. One of a timer or a window is no record, and stays.
func (d *Driver) Redrive() (sent int) {
	d.t.Helper()
	return d.RedriveSome(func(letter DeadLetter) ([]byte, bool) { return letter.Value, true })
}

// RedriveSome is [Driver.Redrive] for the letters that choose says to send, with the value that it returns: the letter's
// own, or a mended one. Here a letter from behind a re-key has just the encoded value. The others go on waiting.
func (d *Driver) RedriveSome(choose func(DeadLetter) (value []byte, send bool)) (sent int) {
	d.t.Helper()
	for partition, log := range d.topic(names.DeadLetters(d.job)).logs {
		for _, dead := range log {
			at := place{int32(partition), dead.Offset}
			if !d.redriven[at] && d.sendBack(dead, choose) {
				d.redriven[at] = true
				sent++
			}
		}
	}
	d.halt() // A task learns of its redrive topic when it starts.
	d.run()
	return sent
}

func (d *Driver) sendBack(dead fetch.Record, choose func(DeadLetter) ([]byte, bool)) bool {
	letter, headers, err := deadletter.Detach(dead.Headers())
	d.must(err)
	reads := func(stage *graph.Stage) bool {
		return stage.Name == letter.Stage && slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return in.Topic(d.job) == names.Plain(d.job, letter.Topic) })
	}
	if !slices.ContainsFunc(d.plan.Stages, reads) {
		return false
	}
	if letter.Omitted {
		dead = d.topic(letter.Topic).logs[letter.Partition][letter.Offset]
		letter.Omitted, letter.Mended, headers = false, false, dead.Headers()
		if letter.Origin.Topic != "" {
			headers, _ = deadletter.CutOrigin(headers)
		}
	}
	own, rekeyed := dead.Value, d.isRekey(letter.Topic)
	if rekeyed {
		own, err = task.Payload(dead.Value)
		d.must(err)
	}
	value, send := choose(newDeadLetter(bytes.Clone(dead.Key), bytes.Clone(own), letter))
	if !send {
		return false
	}
	if !bytes.Equal(value, own) || (value == nil) != (own == nil) {
		if rekeyed {
			value, err = task.WithPayload(dead.Value, value)
			d.must(err)
		}
		letter.Mended, dead.Value = true, value
	}
	tasks := d.topic(d.naming().Changelog(letter.Stage)).count()
	d.provide(d.naming().Redrive(letter.Stage), tasks).append(&kgo.Record{
		Key: dead.Key, Value: dead.Value, Headers: letter.Attach(headers), Timestamp: d.now,
		Partition: d.generation.Owner(letter.Stage, dead.Key, letter.Partition, tasks),
	})
	return true
}

func (d *Driver) isRekey(topic string) bool {
	return slices.ContainsFunc(d.plan.Stages, func(stage *graph.Stage) bool {
		return slices.ContainsFunc(stage.Rekeys, func(to *graph.Input) bool { return to.Topic(d.job) == names.Plain(d.job, topic) })
	})
}

// Reset says what [Driver.Reset] is to do.
type Reset struct {
	// To moves each input partition to its first record with this timestamp or a later one. Zero is its start.
	To time.Time
	// DropState deletes all tables, timers, open windows and event time.
	DropState bool
}

// Reset stops the job, moves its inputs as `lockstep reset` does, and starts it again. An input that fills a lookup
// stays where it is or, if the state is dropped, is read from its start. What the job has written stays.
func (d *Driver) Reset(reset Reset) {
	d.t.Helper()
	d.halt()
	for _, stage := range d.plan.Stages {
		for partition := range d.topic(d.naming().Changelog(stage.Name)).count() {
			d.resetTask(stage, partition, reset)
		}
	}
	d.Crash()
}

func (d *Driver) resetTask(stage *graph.Stage, partition int32, reset Reset) {
	moves := map[string]int64{}
	handoverOfMoved := func(topic string) bool {
		return slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return d.naming().Handover(in) == topic && len(in.Fills) == 0 })
	}
	for i, name := range d.inputsOf(stage) {
		if partition >= d.topic(name).count() {
			continue
		}
		log := d.topic(name).logs[partition]
		switch own := i >= len(stage.Inputs) || stage.Inputs[i].Rekey; {
		case !own && len(stage.Inputs[i].Fills) == 0:
			moves[name] = firstAt(log, reset.To)
		case !reset.DropState && !handoverOfMoved(name):
			continue
		case own:
			moves[name] = int64(len(log)) // What waits there came from input that is now skipped, or read again.
		default:
			moves[name] = 0
		}
		d.topic(name).starts[partition] = moves[name]
	}
	log := d.topic(d.naming().Changelog(stage.Name))
	if reset.DropState {
		log.logs[partition], log.unread = nil, nil
	} else if records := log.logs[partition]; len(records) > 0 {
		// Tables and event time stay, under a new commit record. The last record of a changelog is always one.
		commit, err := changelog.DecodeCommit(records[len(records)-1].Value)
		d.must(err)
		commit.Number++
		for i, in := range commit.Inputs {
			if offset, moved := moves[in.Topic]; moved {
				commit.Inputs[i].Offset, commit.Inputs[i].Rewound, commit.Inputs[i].Search = offset, reset.To.IsZero(), nil
			}
		}
		log.append(&kgo.Record{Key: []byte(state.CommitKey), Value: commit.Encode(), Partition: partition, Timestamp: d.now})
	}
}

func firstAt(log []fetch.Record, at time.Time) int64 {
	for _, r := range log {
		if at.IsZero() || r.Timestamp >= at.UnixMilli() {
			return r.Offset
		}
	}
	return int64(len(log))
}
