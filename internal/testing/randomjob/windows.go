package randomjob

import (
	"slices"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

var collect = processor.Fold[string, string, []string]{
	Codec: codec.JSON[[]string](),
	Add:   func(values []string, r record) []string { return slices.Concat(values, []string{text(r.Value)}) },
	Merge: func(earlier, later []string) []string { return slices.Concat(earlier, later) },
}

func windowsOf(s reference.Step) processor.Windows {
	windows := processor.Tumbling(duration(s.Size))
	switch s.Kind {
	case reference.Hopping:
		windows = processor.Hopping(duration(s.Size), duration(s.Hop))
	case reference.Sessions:
		windows = processor.Sessions(duration(s.Size))
	case reference.Sliding:
		windows = processor.Sliding(duration(s.Size))
	case reference.Days:
		windows = processor.Days(zone)
	}
	if s.EveryUpdate {
		windows = windows.EveryUpdate()
	}
	return windows.Grace(duration(s.Grace)).Corrections(duration(s.Correct))
}

func (b *builder) aggregate(s reference.Step, in *texts) {
	results, late := processor.Aggregate(in, s.Name, windowsOf(s), collect)
	b.giveWindows(s, results)
	b.give(s.Side(), late)
}

func (b *builder) giveWindows(s reference.Step, results *processor.Stream[string, window]) {
	show := func(w window) string { return s.Window(millisOf(w.Start), millisOf(w.End), w.Value) }
	b.flows[s.Name] = &typed[window]{stream: results, codec: codec.JSON[window](), show: show}
}

// aggregateBy declares a re-key and its window as one step. The reference solves them as two, which must give the same.
func (b *builder) aggregateBy(rekey, s reference.Step) {
	key := func(r record) string {
		if r.NullKey {
			r.Key = ""
		}
		return rekey.NewKey(r.Key, text(r.Value))
	}
	results, late := processor.AggregateBy(b.texts(rekey.In[0]), s.Name, codec.String, key, windowsOf(s), collect)
	b.stages[s.Stage] = results.Stage()
	b.giveWindows(s, results)
	b.give(s.Side(), processor.RekeyInto(results.Stage(), late, rekey.Name, codec.String, codec.String, key))
}

// mayFoldFirst reports whether AggregateBy can stand for a re-key and what reads it. No record may fail in either step,
// since that would undo its call in another stage.
func mayFoldFirst(c *reference.Case, rekey reference.Step) bool {
	readers := c.Readers(rekey.Name)
	if rekey.Kind != reference.Rekey || !rekey.Guarded || rekey.Bare || len(readers) != 1 || opener(c, rekey.Stage).Name != rekey.Name {
		return false
	}
	s := readers[0]
	fixed := s.Kind == reference.Tumbling || s.Kind == reference.Hopping || s.Kind == reference.Days
	return fixed && s.KeepLate && !s.EveryUpdate && s.Correct == 0
}

// foldFirst marks the re-keys that allow it. Their windows keep their grace in a release, because what has closed by
// then differs: each task closes its own part.
func foldFirst(c *reference.Case) {
	for i, s := range c.Steps {
		if c.Steps[i].FoldsFirst = mayFoldFirst(c, s); c.Steps[i].FoldsFirst && c.Release != nil {
			delete(c.Release.Grace, c.Readers(s.Name)[0].Name)
		}
	}
}

// foldable draws such a pair, which chance alone seldom does.
func (g *generator) foldable(in stream) {
	in = pick(g, g.simple, g.simple, g.rekey, g.window)(in)
	streams := g.streams
	in = g.add(reference.Step{
		Kind: reference.Rekey, In: []string{in.name}, Stage: in.stage + 1, Guarded: true,
		By: pick(g, reference.ByKey, reference.ByValue), Size: pick[int64](g, 1, 2, 3),
	})
	g.streams = streams
	s := reference.Step{Kind: pick(g, reference.Tumbling, reference.Hopping, reference.Hopping, reference.Days), Size: g.span(), Grace: g.grace(), KeepLate: true}
	g.after(in, g.sized(s))
}
