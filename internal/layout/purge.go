package layout

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// purgeEvery is how often committed records are deleted from repartition topics.
const purgeEvery = 30 * time.Second

// Unpurged lists the repartition topics that grow for ever, because the brokers have no request to delete records.
func (l *Layout) Unpurged() (unpurged []string) {
	if l.Offer.Takes(kmsg.DeleteRecords) {
		return nil
	}
	for _, spec := range l.Internal {
		if _, rekey := names.RekeyOf(l.Job.Name, spec.Name); rekey || names.IsHandover(l.Job.Name, spec.Name) {
			unpurged = append(unpurged, spec.Name)
		}
	}
	return unpurged
}

// NewPurger returns the job's purger, and warns if the brokers leave it nothing to do.
func (k *Keeper) NewPurger() *Purger {
	unpurged := k.Current().Unpurged()
	if len(unpurged) > 0 {
		k.config.Log.Warn("the brokers cannot delete records, so repartition topics keep all that passes through them: allow for their storage",
			"topics", unpurged)
	}
	return &Purger{job: k.config.Job.Name, client: k.client, trouble: k.config.Trouble, unable: len(unpurged) > 0}
}

// Purger deletes from the job's repartition topics what it has read and committed.
type Purger struct {
	job     string
	client  *kgo.Client
	trouble *failure.Log
	unable  bool

	mu      sync.Mutex
	offsets kadm.Offsets // confirmed since the last purge, with the topic's id as their metadata
}

// Committed takes note of a task's offsets, once their commit is confirmed.
func (p *Purger) Committed(stage *graph.Stage, partition int32, inputs []changelog.Input) {
	for i, in := range inputs {
		declared := i < len(stage.Inputs)
		own := declared && stage.Inputs[i].Rekey || !declared && names.IsHandover(p.job, in.Topic)
		if own && !p.unable {
			p.mu.Lock()
			p.offsets.Add(kadm.Offset{Topic: in.Topic, Partition: partition, At: in.Offset, Metadata: in.TopicID.String()})
			p.mu.Unlock()
		}
	}
}

// Run purges now and then, until ctx ends.
func (p *Purger) Run(ctx context.Context) error {
	for loop.Sleep(ctx, purgeEvery) {
		p.Purge(ctx)
	}
	return nil
}

// Purge may fail: the next commit makes up for it.
func (p *Purger) Purge(ctx context.Context) {
	p.mu.Lock()
	offsets := p.offsets
	p.offsets = nil
	p.mu.Unlock()
	if len(offsets) == 0 {
		return
	}
	if err := p.deleteBelow(ctx, offsets); err != nil && ctx.Err() == nil {
		p.trouble.Report("cannot purge a repartition topic", err)
	}
}

// deleteBelow spares a topic that was re-created since the commit, as a reset does: Kafka deletes records by the
// topic's name, and the new one's have not been read.
func (p *Purger) deleteBelow(ctx context.Context, offsets kadm.Offsets) error {
	now, err := topics.List(ctx, p.client, slices.Collect(maps.Keys(offsets))...)
	if err != nil {
		return err
	}
	for topic, partitions := range offsets {
		for partition, o := range partitions {
			if o.Metadata != now.Topics[topic].ID.String() {
				offsets.Delete(topic, partition)
			}
		}
	}
	deleted, err := kadm.NewClient(p.client).DeleteRecords(ctx, offsets)
	if err != nil {
		return err
	}
	return deleted.Error()
}
