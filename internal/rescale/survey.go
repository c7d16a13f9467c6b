package rescale

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/graph"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/task"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// sampleSize is how many offsets are sampled on either side of a task's place in an input.
const sampleSize = 256

// survey finds the rule that places the stage's keys, and refuses state or input that does not follow it.
func (s *stage) survey(ctx context.Context) error {
	if err := s.findStarts(ctx); err != nil {
		return err
	}
	for _, t := range s.old {
		err := t.EachWaiting(s.from.Redrive(s.Name), func(*fetch.Record) error {
			s.redriven = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !s.moves() {
		return nil
	}
	for _, in := range s.Inputs {
		if in.Rule().IsHash() && (in.Rekey || s.handsOver(in)) {
			s.rule = cmp.Or(s.rule, in.Rule())
		}
	}
	if !s.Stateful() {
		return nil
	}
	if s.Timed && s.HasHandlers && slices.ContainsFunc(s.Inputs, s.handsOver) {
		s.move.warn("for ten minutes, event time in stage %s follows the slowest partition, in case a producer goes by the old count: "+
			"an event timer may fire late, or not at all if its key's next record sets it again first", s.Name)
	}
	if err := s.findRefills(); err != nil {
		return err
	}
	return s.findRule(ctx)
}

func (s *stage) findStarts(ctx context.Context) (err error) {
	for _, in := range s.Inputs {
		if in.Rekey {
			continue
		}
		if s.starts[in], err = s.move.config.Cluster.Offsets(ctx, s.topicOf(in), topics.LogStart); err != nil {
			return err
		}
		for p, start := range s.starts[in] {
			if int32(p) >= s.was() && start > 0 {
				s.move.warn("offsets 0 to %d of %s[%d] were deleted before any task had that partition", start-1, in.Name, p)
			}
		}
	}
	return nil
}

// findRefills finds the steps that a release has added, and that some task has not given all rows of their view. Its
// place among its own rows means nothing to another task, so all start again. Giving a row twice changes nothing.
func (s *stage) findRefills() error {
	for _, q := range s.Queues {
		for _, t := range s.old {
			if !q.Starts {
				break
			}
			_, had := t.last.Tables[q.Name]
			_, underWay, err := t.Entry(q.Name, task.AppendTime(nil, 0))
			if err != nil {
				return err
			}
			s.refill[q.Name] = s.refill[q.Name] || underWay || !had && t.last.Number > 0
		}
	}
	return nil
}

// sampled is the key of a record in one of the user's topics.
type sampled struct {
	input     *graph.Input
	key       []byte
	stored    []byte // as a table would have it
	partition int32
	offset    int64
	read      bool
}

func (k sampled) String() string {
	return fmt.Sprintf("the key at offset %d of %s[%d]", k.offset, k.input.Name, k.partition)
}

func (s *stage) findRule(ctx context.Context) error {
	sample, err := s.sample(ctx)
	if err != nil {
		return err
	}
	rules := []partitioner.Rule{s.rule}
	if s.rule == partitioner.Unnamed {
		rules = slices.Clone(partitioner.Hashes[:])
	}
	if rules, err = s.narrowByInput(rules, sample); err != nil {
		return err
	}
	if rules, err = s.narrowByState(ctx, rules, sample); err != nil {
		return err
	}
	// Whichever is chosen, records are handed over to where it puts them. The producers' own saves that work.
	explained := func(rule partitioner.Rule) (keys int) {
		for _, k := range sample {
			if rule.Partition(k.key, s.was()) == k.partition || rule.Partition(k.key, s.count) == k.partition {
				keys++
			}
		}
		return keys
	}
	s.rule = slices.MaxFunc(rules, func(a, b partitioner.Rule) int { return explained(a) - explained(b) })
	return nil
}

func (s *stage) sample(ctx context.Context) (sample []sampled, err error) {
	cluster := s.move.config.Cluster
	for _, in := range s.Inputs {
		if in.Rekey {
			continue
		}
		ends, err := cluster.Offsets(ctx, s.topicOf(in), topics.StableEnd)
		if err != nil {
			return nil, err
		}
		keys := make([][]sampled, len(ends))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(s.move.config.Parallel)
		for p := range int32(len(ends)) {
			at := s.place(in, p).Offset
			span := fetch.Span{Start: max(s.starts[in][p], at-sampleSize), End: min(ends[p], at+sampleSize)}
			group.Go(func() error {
				return s.scan(ctx, in, p, span, func(r *fetch.Record) (err error) {
					if len(r.Key) == 0 { // Clients spread those as they like.
						return nil
					}
					k := sampled{input: in, key: bytes.Clone(r.Key), partition: p, offset: r.Offset, read: r.Offset < at}
					if k.stored = k.key; in.Keys.Speller != nil {
						k.stored, err = in.Keys.Speller.Canonical(nil, in.Keys.Speller.IDs().JoinRaw(r.RawHeaders, k.key))
					}
					keys[p] = append(keys[p], k)
					return err
				})
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		sample = append(sample, slices.Concat(keys...)...)
	}
	return sample, nil
}

func (s *stage) scan(ctx context.Context, in *graph.Input, partition int32, span fetch.Span, visit func(*fetch.Record) error) error {
	if span.Start >= span.End {
		return nil
	}
	return s.move.config.Cluster.Scan(ctx, s.topicOf(in).Partition(partition), span, func(r *fetch.Record) (bool, error) { return true, visit(r) })
}

func (s *stage) cannot(format string, args ...any) error {
	return failure.Refuse("stage %s cannot go from %d partitions to %d: %s", s.Name, s.was(), s.count, fmt.Sprintf(format, args...))
}

const rebuildRemedy = "read the topic through a Rekey, and build the state again with `lockstep reset --drop-state`"

// narrowByInput keeps the rules that put each key which the job has read where it was.
func (s *stage) narrowByInput(rules []partitioner.Rule, sample []sampled) ([]partitioner.Rule, error) {
	for _, in := range s.Inputs {
		if in.Rule() == partitioner.Own {
			return nil, s.cannot("topic %s is partitioned by a rule of your own, which only your producers know: %s", in.Name, rebuildRemedy)
		}
	}
	for _, k := range sample {
		if !k.read || s.from.Handover(k.input) != "" {
			continue
		}
		rules = slices.DeleteFunc(rules, func(rule partitioner.Rule) bool { return rule.Partition(k.key, s.was()) != k.partition })
		if len(rules) == 0 {
			return nil, s.cannot("%s is not where a known partitioner puts it, so nothing tells where its state belongs: %s", k, rebuildRemedy)
		}
	}
	return rules, nil
}

// narrowByState keeps the rules that put each entry where it is.
func (s *stage) narrowByState(ctx context.Context, rules []partitioner.Rule, sample []sampled) ([]partitioner.Rule, error) {
	var mu sync.Mutex
	for _, table := range s.Tables {
		if s.wayOf(table) != byKey {
			continue
		}
		router, used := s.routerOf(table), false
		err := s.eachOld(ctx, func(_ context.Context, t *oldTask) error {
			mu.Lock()
			fitting := slices.Clone(rules)
			mu.Unlock()
			entries := 0
			err := t.EachEntry(table.Name, func(entry, _ []byte) (err error) {
				entries++
				fitting, err = router.check(t, entry, fitting)
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			used = used || entries > 0
			rules = slices.DeleteFunc(rules, func(rule partitioner.Rule) bool { return !slices.Contains(fitting, rule) })
			if err == nil && len(rules) == 0 {
				err = router.misplaced(t)
			}
			return err
		})
		if err == nil && used && router.routedBy == nil {
			err = s.checkKeyedAsInput(table, sample)
		}
		if err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// checkKeyedAsInput looks for what the hashes may have missed, since they prove little of few entries and nothing of
// a single partition.
func (s *stage) checkKeyedAsInput(table *graph.Table, sample []sampled) error {
	for _, k := range sample {
		if _, hashed := s.KeyIDs().Split(nil, k.stored); !bytes.Equal(hashed, k.key) {
			return s.cannot("%s is not spelled as the codec writes it, so its state would go to another task than its records: %s", k, rebuildRemedy)
		}
	}
	if s.was() > 1 || !table.Route.Chosen {
		return nil
	}
	// Timers and requests come and go, and a re-key's records are gone once they are read.
	canTell := strings.HasPrefix(table.Shape, "table") && !slices.ContainsFunc(s.Inputs, func(in *graph.Input) bool { return in.Rekey })
	if !canTell || !slices.ContainsFunc(sample, func(k sampled) bool { return k.read }) {
		s.move.warn("%s is taken to have the keys of its records, which a single partition cannot show", table.Owner)
		return nil
	}
	for _, k := range sample {
		if _, found, err := s.old[0].Entry(table.Name, k.stored); found || err != nil {
			return err
		}
	}
	return s.cannot("%s holds none of the keys of the last records: call RoutedBy on it, to say which records each entry belongs with", table.Owner)
}
