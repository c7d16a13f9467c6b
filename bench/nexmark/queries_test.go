package main

import (
	"bytes"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/bench/internal/nexmark"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

// small lasts a minute and crosses midnight, so it has several windows, sessions and days.
var small = nexmark.Input{Events: 6_000, PerSecond: 100, Seed: 1}

type row = processor.Record[[]byte, []byte]

func raw(topic string) *processor.Topic[[]byte, []byte] {
	return processor.NewTopic(topic, codec.Bytes, codec.Bytes)
}

// run gives the query a backlog, and interleaves its tasks and crashes it at random.
func run(t *testing.T, q nexmark.Query) []row {
	const partitions = 3
	d := processortest.New(t, build(q.Name), processortest.Options{Partitions: partitions, Seed: 1})
	d.Pause()
	if q.Name == "q13" {
		for r := range nexmark.SideRecords {
			processortest.Send(d, raw(*side), r.Key, r.Value)
		}
	}
	for r := range small.Records(partitions) {
		processortest.SendMessage(d, raw(*input), processor.Message[[]byte, []byte]{NullKey: true, Value: r.Value, Timestamp: r.Timestamp, Partition: &r.Partition})
	}
	d.Resume()
	return processortest.Read(d, raw(*output))
}

func check(answer *nexmark.Answer, refines bool, outputs []row) error {
	checker := answer.NewChecker(refines)
	for _, r := range outputs {
		checker.Observe(r.Key, r.Value)
	}
	return checker.Err()
}

func TestQueriesGiveTheBatchAnswerAndNoOtherPasses(t *testing.T) {
	for _, q := range nexmark.Queries {
		t.Run(q.Name, func(t *testing.T) {
			t.Parallel()
			answer, outputs := q.Answer(small), run(t, q)
			if err := check(answer, false, outputs); err != nil || len(outputs) < 5 {
				t.Fatalf("%d outputs: %v", len(outputs), err)
			}
			for name, spoiled := range spoil(outputs) {
				if check(answer, false, spoiled) == nil {
					t.Errorf("%s: accepted", name)
				}
				if refined := q.Windowed && name == "repeated"; (check(answer, true, spoiled) == nil) != refined {
					t.Errorf("%s: accepted is %t from a job that refines", name, !refined)
				}
			}
		})
	}
}

// spoil returns the outputs with each kind of fault.
func spoil(outputs []row) map[string][]row {
	rest, last := slices.Clip(outputs[:len(outputs)-1]), outputs[len(outputs)-1]
	return map[string][]row{
		"missing":     rest,
		"repeated":    append(rest, last, last),
		"wrong value": append(rest, row{Key: last.Key, Value: append(bytes.Clone(last.Value), '0')}),
		"wrong key":   append(rest, row{Key: []byte("1"), Value: last.Value}),
		"deleted":     append(rest, last, row{Key: last.Key}),
		"foreign":     append(rest, last, row{Key: []byte("1"), Value: []byte("{}")}),
	}
}
