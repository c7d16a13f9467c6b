package randomjob

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type (
	texts  = processor.Stream[string, string]
	record = processor.Record[string, string]
	pair   = processor.Pair[string, string]
	window = processor.Window[[]string]
)

var joinKinds = map[reference.JoinKind]processor.JoinKind{
	reference.Inner: processor.Inner, reference.Left: processor.Left, reference.Outer: processor.Outer,
}

type builder struct {
	*reference.Case
	name   string
	job    *processor.Job
	stages map[int]processor.Stage
	flows  map[string]flow
	tables map[string]*processor.Lookup[string, string]
	views  map[string]*view
	broken emitter
}

// Build declares a case's job, with the settings that it has before its release.
func Build(name string, c *reference.Case) *processor.Job {
	b := &builder{
		Case: c, name: name, job: processor.NewJob(name),
		stages: map[int]processor.Stage{}, flows: map[string]flow{}, tables: map[string]*processor.Lookup[string, string]{},
		views: map[string]*view{},
	}
	b.broken = b.emitter(brokenPromises)
	for _, s := range c.Steps {
		b.declare(s)
		for _, stream := range s.Streams() {
			if len(c.Readers(stream)) == 0 {
				b.write(stream, s.Plain)
			}
		}
	}
	return b.job
}

// opener is the first step of a stage.
func opener(c *reference.Case, stage int) reference.Step {
	return c.Steps[slices.IndexFunc(c.Steps, func(s reference.Step) bool { return s.Kind != reference.Global && s.Stage == stage })]
}

// stageName is that of the stage with a number. The first input is in the job's own stage.
func stageName(c *reference.Case, stage int) string {
	first := slices.IndexFunc(c.Steps, func(s reference.Step) bool { return s.Kind == reference.From })
	switch s := opener(c, stage); {
	case stage == c.Steps[first].Stage:
		return "main"
	case s.FoldsFirst && mayFoldFirst(c, s):
		return c.Readers(s.Name)[0].Name
	case s.Kind == reference.Rekey:
		return s.Name
	}
	return "stage" + strconv.Itoa(stage)
}

func (b *builder) declare(s reference.Step) {
	switch {
	case s.Kind == reference.From:
		b.give(s.Name, b.from(s))
	case s.Kind == reference.Global:
		b.tables[s.Name] = processor.Global(b.job, topic(b.name, s.Name))
	case s.FoldsFirst && mayFoldFirst(b.Case, s):
		b.aggregateBy(s, b.Readers(s.Name)[0])
	case b.flows[s.Name] != nil: // It was the window of that.
	case s.Kind == reference.Rekey:
		b.rekey(s)
	case s.IsView():
		b.view(s)
	case s.Kind == reference.Changes:
		b.changes(s)
	case s.Kind == reference.ViewLookup:
		b.tables[s.Name] = b.views[s.In[0]].Lookup(b.stages[s.Stage], s.Name, codec.String)
	case s.IsWindow():
		b.aggregate(s, b.texts(s.In[0]))
	case s.IsHandler():
		b.handle(s, b.texts(s.In[0]))
	case s.IsTable():
		b.lookup(s, b.texts(s.In[0]))
	default:
		b.transform(s, b.texts(s.In[0]))
	}
}

func (b *builder) transform(s reference.Step, in *texts) {
	keeps := func(r record) bool { return s.Keeps(r.Key, text(r.Value)) }
	switch s.Kind {
	case reference.Filter:
		b.give(s.Name, in.Filter(keeps))
	case reference.Branch:
		yes, no := in.Branch(keeps)
		b.give(s.Name, yes)
		b.give(s.Side(), no)
	case reference.Map:
		b.give(s.Name, b.mapValues(in, func(_ *processor.Tx, r record) (string, bool) { return s.Mapped(text(r.Value)) }))
	case reference.FlatMap:
		b.give(s.Name, processor.FlatMap(in, func(_ context.Context, _ *processor.Tx, r record) ([]string, error) {
			return s.Copies(text(r.Value)), nil
		}))
	case reference.Async:
		b.give(s.Name, async(s, in))
	case reference.Merge:
		b.give(s.Name, processor.Merge(in, b.texts(s.In[1])))
	case reference.Distinct:
		b.distinct(s, in)
	case reference.JoinStreams:
		match := processor.Match[string, string]{Kind: joinKinds[s.Join], Within: duration(s.Size), Grace: duration(s.Grace), Left: codec.String, Right: codec.String}
		if before, after := s.Reach(); before != after {
			match.Within, match.Before, match.After = 0, duration(before), duration(after)
		}
		pairs, late := processor.JoinStreams(in, b.texts(s.In[1]), s.Name, match)
		b.givePairs(s.Name, pairs)
		b.givePairs(s.Side(), late)
	case reference.Join:
		pairs := processor.Join(in, b.tables[s.In[1]], joinKinds[s.Join])
		b.givePairs(s.Name, pairs)
		if s.KeepLate {
			b.givePairs(s.Side(), pairs.Late())
		}
	case reference.Get:
		b.get(s, in)
	case reference.Number:
		b.number(s, in)
	default:
		panic("randomjob: cannot build a step of kind " + s.Kind)
	}
}

func (b *builder) from(s reference.Step) *texts {
	if b.stages[s.Stage] == nil {
		b.stages[s.Stage] = b.job.Stage(stageName(b.Case, s.Stage))
	}
	var in *texts
	if s.ByPattern && b.aloneWithoutState(s) {
		in = processor.FromPattern(b.stages[s.Stage], topicName(b.name, s.Name)+"(-more)?", codec.String, codec.String)
	} else {
		in = processor.From(b.stages[s.Stage], topic(b.name, s.Name))
	}
	in.Disorder(duration(s.Disorder))
	if s.By != reference.ByValue {
		return in
	}
	return in.EventTime(func(r record) (time.Time, error) {
		if s.Guarded && r.Tombstone {
			return r.Timestamp, nil
		}
		return stampOf(r.Value), nil
	})
}

func (b *builder) aloneWithoutState(from reference.Step) bool {
	stateless := []reference.Kind{reference.Filter, reference.Branch, reference.Map, reference.FlatMap, reference.Async, reference.Merge}
	return !slices.ContainsFunc(b.Steps, func(s reference.Step) bool {
		if s.FoldsFirst {
			before, _ := makerOf(b.Case, s.In[0])
			s.Stage = before.Stage
		}
		return s.Stage == from.Stage && s.Name != from.Name && !slices.Contains(stateless, s.Kind)
	})
}

func (b *builder) mapValues(in *texts, f func(*processor.Tx, record) (string, bool)) *texts {
	return processor.Map(in, func(_ context.Context, tx *processor.Tx, r record) (string, error) {
		b.checkTime(tx, r.Key, r.Timestamp)
		value, ok := f(tx, r)
		if !ok {
			return "", processor.Reject(errors.New("not this one"))
		}
		return value, nil
	})
}

func (b *builder) rekey(s reference.Step) {
	in := b.flows[s.In[0]]
	if !s.Bare {
		in = textFlow(b.texts(s.In[0]))
	}
	b.flows[s.Name], b.stages[s.Stage] = in.rekey(s, b.stages[s.Stage])
}

func (b *builder) distinct(s reference.Step, in *texts) {
	var id func(record) string
	if s.By != "" {
		id = func(r record) string {
			if s.Guarded && r.NullKey {
				r.Key = ""
			}
			return s.ID(r.Key, text(r.Value))
		}
	}
	passed := processor.Distinct(in, s.Name, duration(s.Size), id)
	if s.Grace != reference.DefaultHistory {
		passed = passed.History(duration(s.Grace))
	}
	b.give(s.Name, passed)
	if s.KeepLate {
		b.give(s.Side(), passed.Late())
	}
}

func (b *builder) lookup(s reference.Step, in *texts) {
	switch {
	case s.Kind == reference.AsLatest:
		b.tables[s.Name] = processor.AsLatest(in, s.Name)
	case s.Kind == reference.ViewTable:
		b.tables[s.Name] = processor.AsView(in, s.Name, codec.String).Lookup(in.Stage(), s.Name, codec.String)
	case s.Grace == reference.DefaultHistory:
		b.tables[s.Name] = processor.AsLookup(in, s.Name)
	default:
		b.tables[s.Name] = processor.AsLookup(in, s.Name).History(duration(s.Grace))
	}
}

func (b *builder) texts(stream string) *texts { return b.flows[stream].texts(b) }

func (b *builder) give(name string, stream *texts) { b.flows[name] = textFlow(stream) }

func (b *builder) givePairs(name string, stream *processor.Stream[string, pair]) {
	b.flows[name] = &typed[pair]{stream: stream, codec: codec.JSON[pair](), show: showPair}
}

func showPair(p pair) string {
	if p.HasLeft != (p.Left != "") || p.HasRight != (p.Right != "") {
		return "a pair that is wrong about its sides"
	}
	return reference.Pair(text(p.Left), text(p.Right))
}
