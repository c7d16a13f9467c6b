package processor

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/coordinator"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// Partitions gives a stage that reads only re-keys a partition count of its own, and so that many tasks. Otherwise it
// starts with as many as the stage before it. To change the count of a job that has run, use --rescale.
func Partitions(of Stage, count int) {
	s := of.stage()
	if count < 1 || count > coordinator.MaxTasks {
		s.job.Refuse(fmt.Errorf("stage %s is given %d partitions, and must have 1 to %d", s.spec.Name, count, coordinator.MaxTasks))
		return
	}
	s.spec.Partitions = int32(count)
}

// RoutedBy tells --rescale where the entries belong, and returns the table. It is needed only if the table's keys are
// not those of its stage's records. The function returns the key, as it is in the topic, of the records that use an
// entry. It returns nil for an entry that belongs to its task and to no key, which then stays there.
func (t *Table[K, V]) RoutedBy(recordKey func(K) []byte) *Table[K, V] {
	routeBy(t.spec, t.keys, recordKey)
	return t
}

// RoutedBy is [Table.RoutedBy] for a timer.
func (t *Timer[K]) RoutedBy(recordKey func(K) []byte) *Timer[K] {
	routeBy(t.timers.ByKey, t.keys, recordKey)
	return t
}

// RoutedBy is [Table.RoutedBy] for the requests of an effect.
func (e *Effect[K, V]) RoutedBy(recordKey func(K) []byte) *Effect[K, V] {
	routeBy(e.spec.Outbox.Requests, e.keys, recordKey)
	return e
}

func routeBy[K any](table *graph.Table, keys codec.Codec[K], recordKey func(K) []byte) {
	table.Route.RoutedBy = func(stored []byte) (routed []byte, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the RoutedBy of %s has panicked: %v", table.Owner, cause)
			}
		}()
		key, err := keys.Decode(stored)
		if err != nil {
			return nil, fmt.Errorf("decoding a key of %s: %w", table.Owner, err)
		}
		return recordKey(key), nil
	}
}
