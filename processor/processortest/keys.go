package processortest

import (
	"context"
	"log/slog"

	"github.com/lockstep-streams/lockstep/internal/global"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/placement"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// newKeyCheck checks a stage's partitioning as a worker does.
func (d *Driver) newKeyCheck(stage *graph.Stage, partitions int32) task.KeyCheck {
	sampled := make([]int, len(stage.Inputs))
	sample := func(_ context.Context, input int, yield func(placement.Key) bool) error {
		t := d.topic(d.naming().Topic(stage.Inputs[input]))
		for _, at := range t.written[sampled[input]:] {
			sampled[input]++
			r := &t.logs[at.partition][at.offset]
			if !yield(placement.Key{Bytes: r.Key, RawHeaders: r.RawHeaders, Partition: at.partition, Offset: at.offset}) {
				break
			}
		}
		return nil
	}
	return task.NewKeyCheck(&d.plan, d.naming(), stage, partitions, sample, slog.New(slog.DiscardHandler))
}

// lookup implements [task.Env.Lookup].
func (d *Driver) lookup(g *graph.Global, key []byte) (value []byte, found bool, err error) {
	t := d.topic(g.Topic)
	table := t.globals[g]
	if table == nil {
		table = new(global.Memory)
		t.globals[g] = table
	}
	for _, at := range t.written[table.Len():] {
		if err := table.Add(g.Codecs, at.partition, &t.logs[at.partition][at.offset]); err != nil {
			return nil, false, err
		}
	}
	value = table.Get(key)
	return value, value != nil, nil
}
