package rescale

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/changelog"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/task"
)

// writeState writes the changelog, up to its first commit record.
func (s *stage) writeState(ctx context.Context) error {
	origin := changelog.Origin{Partitions: s.count}.Encode()
	for p := range s.count {
		if err := s.write(&kgo.Record{Topic: s.to.Changelog(s.Name), Partition: p, Key: []byte(changelog.OriginKey), Value: origin}); err != nil {
			return err
		}
	}
	for _, table := range s.Tables {
		if err := s.writeTable(ctx, table); err != nil {
			return err
		}
	}
	for _, effect := range s.Slow {
		if effect.Outbox != nil && s.moves() {
			if err := s.rebuildOutbox(effect.Outbox); err != nil {
				return err
			}
		}
	}
	return nil
}

// putter returns the function that writes an entry of a table for a new task.
func (s *stage) putter(table *graph.Table) func(partition int32, key, value []byte) error {
	topic := s.to.Changelog(s.Name)
	return func(partition int32, key, value []byte) error {
		s.entries.Add(1)
		r := &kgo.Record{Topic: topic, Partition: partition}
		r.Key, r.Value = changelog.Entry(table.Name, key, value)
		return s.write(r)
	}
}

func (s *stage) writeTable(ctx context.Context, table *graph.Table) error {
	way, router, put := s.wayOf(table), s.routerOf(table), s.putter(table)
	switch way {
	case counter:
		return s.writeCounter(table)
	case rebuilt, dropped:
		return nil
	default:
	}
	return s.eachOld(ctx, func(_ context.Context, t *oldTask) error {
		return t.EachEntry(table.Name, func(key, value []byte) (err error) {
			if way == inPlace {
				return put(t.partition, key, value)
			}
			if way == toHeirs || way == setAside && len(key) == 0 {
				for _, heir := range s.heirsOf(t) {
					err = cmp.Or(err, put(heir, key, value))
				}
				return err
			}
			owner, err := router.ownerOf(t, key)
			if err != nil {
				return err
			}
			if way == setAside && owner != t.partition {
				value = task.MovedSetAside(value)
			}
			return put(owner, key, value)
		})
	})
}

// writeCounter skips a number. Some counters start again once their last number has been used, and two sources may
// each have given out that one.
func (s *stage) writeCounter(table *graph.Table) error {
	for p := range s.count {
		var next int64
		for _, t := range s.sourcesOf(p) {
			stored, found, err := t.Entry(table.Name, nil)
			if err != nil {
				return err
			}
			if found {
				next = max(next, task.ReadTime(stored)+1)
			}
		}
		if next > 0 {
			if err := s.putter(table)(p, nil, task.AppendTime(nil, next)); err != nil {
				return err
			}
		}
	}
	return nil
}

// rebuildOutbox gives each key that has requests a ticket in its new task. The requests keep their ids.
func (s *stage) rebuildOutbox(outbox *graph.Outbox) error {
	tickets, pending := make([]int64, s.count), make([]int64, s.count)
	keys, requests, putReady := s.routerOf(outbox.Keys), s.routerOf(outbox.Requests), s.putter(outbox.Ready)
	for _, t := range s.old {
		err := t.EachEntry(outbox.Ready.Name, func(_, key []byte) error {
			owner, err := keys.ownerOf(t, key)
			tickets[owner]++
			return cmp.Or(err, putReady(owner, task.AppendTime(nil, tickets[owner]-1), key))
		})
		if err != nil {
			return err
		}
		err = t.EachEntry(outbox.Requests.Name, func(entry, _ []byte) error {
			owner, err := requests.ownerOf(t, entry)
			pending[owner]++
			return err
		})
		if err != nil {
			return err
		}
	}
	for p := range s.count {
		if pending[p] > 0 {
			if err := s.putter(outbox.Counts)(p, nil, task.OutboxCounts(tickets[p], pending[p])); err != nil {
				return err
			}
		}
	}
	return nil
}
