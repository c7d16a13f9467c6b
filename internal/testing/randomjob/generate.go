package randomjob

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
)

// firstStage leaves room for the stages that re-key other inputs into a job's first chain.
const firstStage = 2

type generator struct {
	*rand.Rand
	reference.Case
	streams []stream // oldest first
	views   []stream
	// line keeps to one input and one path, where order is fixed and so steps may depend on it.
	line bool
}

type stream struct {
	name  string
	stage int
}

// Generate returns a seed's case. Its answer is determined, with its release and without.
func Generate(seed uint64) *reference.Case {
	random := rand.New(rand.NewPCG(seed, 1))
	for {
		g := &generator{Rand: random, line: random.IntN(3) == 0}
		g.Partitions = pick(g, 1, 1, 2, 2, 3, 4)
		if g.line {
			g.Partitions = pick(g, 1, 1, 1, 2, 3)
		}
		g.from(firstStage)
		if !g.line && g.oneIn(6) {
			g.joinHeld(g.streams[0])
		}
		if seed%8 == 7 {
			g.foldable(g.streams[0])
		}
		for range 1 + g.IntN(7) {
			g.grow()
		}
		if g.oneIn(3) {
			g.drawViews()
		}
		g.drawInput()
		g.drawRelease()
		if c := determine(&g.Case); c != nil {
			foldFirst(c)
			return c
		}
	}
}

// determine takes out whatever makes the answer depend on the run. It returns nil if that leaves no job.
func determine(c *reference.Case) *reference.Case {
	for c != nil && len(c.Steps) > 1 {
		_, err := reference.Solve(withoutRelease(c))
		undetermined, inJob := errors.AsType[*reference.UndeterminedError](err)
		if !inJob && c.Release != nil {
			_, err = reference.Solve(c)
			undetermined, _ = errors.AsType[*reference.UndeterminedError](err)
		}
		if undetermined == nil {
			return c
		}
		i := slices.IndexFunc(c.Steps, func(s reference.Step) bool { return s.Name == undetermined.Step })
		switch s := &c.Steps[i]; {
		case !inJob:
			c = withoutChange(c, s.Name)
		case s.Kind == reference.From:
			s.Guarded = true
			c = withoutInput(c, func(i int) bool { return c.Input[i].Topic == s.Name && c.Input[i].Time == reference.FarFuture })
		case s.EveryUpdate && !s.SpanOnly && s.Kind != reference.Sessions:
			s.SpanOnly = true
		case bypass(c, i, 0) != nil:
			c = bypass(c, i, 0)
		default:
			c = cut(c, i)
		}
	}
	return nil
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// span is a short duration, so that times often fall exactly on an edge.
func (g *generator) span() int64 { return pick[int64](g, 1, 2, 3, 4, 5, 6, 8, 10, 12, 20) }

func (g *generator) grace() int64 { return pick[int64](g, 0, 0, 1, 2, 3, 5, 10, 25) }

func (g *generator) history() int64 {
	return pick[int64](g, reference.DefaultHistory, 0, 1, 2, 3, 5, 10, 25)
}

// add appends a step, and returns its results.
func (g *generator) add(s reference.Step) stream {
	s.Name = "s" + strconv.Itoa(len(g.Steps))
	s.Plain = !s.IsHandler() && !s.IsTable() && g.oneIn(3)
	g.Steps = append(g.Steps, s)
	for _, name := range slices.Backward(s.Streams()) {
		g.streams = append(g.streams, stream{name, s.Stage})
	}
	if s.IsView() {
		g.views = append(g.views, stream{s.Name, s.Stage})
	}
	return stream{s.Name, s.Stage}
}

func (g *generator) after(in stream, s reference.Step) stream {
	s.In, s.Stage = append([]string{in.name}, s.In...), in.stage
	return g.add(s)
}

// grow adds a step, most often at the end of the newest chain.
func (g *generator) grow() {
	in := g.streams[len(g.streams)-1]
	if g.oneIn(3) {
		in = pick(g, g.streams...)
	}
	if g.line {
		pick(g, g.simple, g.rekey, g.rekey, g.window, g.window, g.distinct, g.handler, g.handler, g.handler, g.join, g.async, g.effect)(in)
	} else {
		pick(g, g.simple, g.rekey, g.rekey, g.rekey, g.window, g.window, g.window, g.distinct, g.handler, g.handler,
			g.merge, g.joinStreams, g.joinStreams, g.join, g.join, g.join, g.async, g.async, g.effect, g.changes)(in)
	}
}

func (g *generator) from(stage int) stream {
	s := reference.Step{Kind: reference.From, Stage: stage, ByPattern: g.oneIn(3), Disorder: pick[int64](g, 0, 0, 0, 1, 2, 5, 10)}
	if g.oneIn(4) {
		s.By, s.Guarded = reference.ByValue, g.oneIn(2)
	}
	return g.add(s)
}

func (g *generator) simple(in stream) stream {
	s := reference.Step{Kind: pick(g, reference.Filter, reference.Branch, reference.Map, reference.Map, reference.FlatMap, reference.Number)}
	if s.Kind == reference.Map {
		s.By, s.Rejects = pick(g, "", reference.ByValue), g.oneIn(2)
	}
	return g.after(in, s)
}

func (g *generator) async(in stream) stream {
	if !g.MayRunAhead(in.name) {
		in = g.rekeyInto(in.stage+1, in, false)
	}
	return g.after(in, reference.Step{Kind: reference.Async, Size: pick[int64](g, 0, 0, 2, 5), Rejects: g.oneIn(2), Retries: g.oneIn(2)})
}

// effect has a Size as its backlog.
func (g *generator) effect(in stream) stream {
	return g.after(in, reference.Step{Kind: reference.Effect, Size: g.span(), By: pick(g, "", reference.ByKey), Rejects: g.oneIn(2), Retries: g.oneIn(2)})
}

func (g *generator) rekey(in stream) stream {
	return g.rekeyInto(in.stage+pick(g, 1, 1, 2), in, g.oneIn(2))
}

func (g *generator) rekeyInto(stage int, in stream, bare bool) stream {
	s := reference.Step{Kind: reference.Rekey, In: []string{in.name}, Stage: stage, By: reference.ByKey, Guarded: g.oneIn(2), Bare: bare}
	if g.oneIn(2) {
		s.By, s.Size = pick(g, reference.ByKey, reference.ByValue), pick[int64](g, 1, 2, 3, 5)
	}
	return g.add(s)
}

func (g *generator) window(in stream) stream {
	s := reference.Step{
		Kind: pick(g, reference.Tumbling, reference.Hopping, reference.Sessions, pick(g, reference.Sliding, reference.Sliding, reference.Days)),
		Size: g.span(), Grace: g.grace(), EveryUpdate: g.oneIn(4), KeepLate: g.oneIn(2),
	}
	if s = g.sized(s); s.Kind == reference.Sliding {
		s.EveryUpdate = false
	}
	if s.Kind != reference.Sessions && s.Kind != reference.Sliding && !s.EveryUpdate && g.oneIn(3) {
		s.Correct = g.span()
	}
	return g.after(in, s)
}

// sized gives a window the size and hop that its kind needs.
func (g *generator) sized(s reference.Step) reference.Step {
	switch s.Kind {
	case reference.Hopping:
		s.Hop = pick[int64](g, 1, 2, 3, 5)
		s.Size = s.Hop + g.Int64N(2*s.Hop+1)
	case reference.Days:
		s.Size = reference.Day
	}
	return s
}

func (g *generator) distinct(in stream) stream {
	s := reference.Step{Kind: reference.Distinct, Size: g.span(), Grace: g.history(), KeepLate: g.oneIn(2), By: pick(g, "", reference.ByKey, reference.ByValue)}
	s.Guarded = s.By != "" && g.oneIn(2)
	return g.after(in, s)
}

func (g *generator) handler(in stream) stream {
	kind := pick(g, reference.Count, reference.Buckets, reference.Buckets, reference.Buckets, reference.Recall, reference.Recall)
	if g.line && g.oneIn(2) {
		kind = reference.Timeout
	}
	return g.after(in, reference.Step{Kind: kind, Size: g.span()})
}

// beside returns another stream in a stream's stage: one that is there, a new input, or a re-key into it.
func (g *generator) beside(in stream) stream {
	switch other := pick(g, g.streams...); {
	case other != in && other.stage == in.stage:
		return other
	case other.stage < in.stage:
		return g.rekeyInto(in.stage, other, g.oneIn(2))
	case in.stage > 0 && g.oneIn(3):
		return g.rekeyInto(in.stage, g.from(g.IntN(in.stage)), false)
	}
	return g.from(in.stage)
}

func (g *generator) merge(in stream) stream {
	return g.after(in, reference.Step{Kind: reference.Merge, In: []string{g.beside(in).name}})
}

func (g *generator) joinStreams(in stream) stream {
	s := reference.Step{
		Kind: reference.JoinStreams, In: []string{g.beside(in).name}, Join: pick(g, reference.Inner, reference.Left, reference.Outer),
		Size: pick[int64](g, 0, 1, 2, 3, 5, 10), Grace: g.grace(), KeepLate: g.oneIn(2),
	}
	if g.oneIn(3) {
		s.Short = g.Int64N(2*s.Size+1) - s.Size
	}
	return g.after(in, s)
}

func (g *generator) join(in stream) stream {
	table := g.table(in.stage)
	if g.oneIn(5) {
		return g.after(in, reference.Step{Kind: reference.Get, In: []string{table.Name}})
	}
	return g.after(in, reference.Step{
		Kind: reference.Join, In: []string{table.Name}, Join: pick(g, reference.Inner, reference.Left),
		KeepLate: table.Kind == reference.AsLookup && g.oneIn(2),
	})
}

// joinHeld looks up a table that windows or pairs fill. Its rules show only when times meet exactly, and chance alone
// draws too few such jobs.
func (g *generator) joinHeld(in stream) {
	in = pick(g, g.rekey, g.rekey, g.window)(in)
	streams := g.streams
	table := g.after(g.updates(in.stage, true), reference.Step{Kind: reference.AsLookup, Grace: pick[int64](g, 0, 0, 1, 3)})
	g.streams = streams
	g.after(in, reference.Step{Kind: reference.Join, In: []string{table.name}, Join: reference.Left, KeepLate: true})
}

// table returns a lookup for a stage. Of the streams that fill a new one, only the last may feed other steps.
func (g *generator) table(stage int) reference.Step {
	for _, s := range g.Steps {
		if s.IsTable() && (s.Stage == stage || s.Kind == reference.Global) && g.oneIn(2) {
			return s
		}
	}
	streams := g.streams
	switch g.IntN(9) {
	case 0:
		g.add(reference.Step{Kind: reference.Global})
	case 1:
		g.after(g.updates(stage, false), reference.Step{Kind: reference.AsLatest})
	case 2:
		g.after(g.updates(stage, false), reference.Step{Kind: reference.ViewTable})
	case 3:
		g.viewLookup(stage)
	default:
		g.after(g.updates(stage, g.oneIn(2)), reference.Step{Kind: reference.AsLookup, Grace: g.history()})
	}
	table := g.Steps[len(g.Steps)-1]
	if g.streams = streams; table.Kind != reference.Global && table.Kind != reference.ViewLookup && g.oneIn(4) {
		pick(g, g.simple, g.window, g.distinct, g.join, g.join, g.async)(stream{table.In[0], stage})
	}
	return table
}

// updates returns an input or a re-key in a stage. If they are computed, they may come from any earlier stream.
func (g *generator) updates(stage int, computed bool) stream {
	if stage == 0 || !computed && g.oneIn(2) {
		return g.from(stage)
	}
	in := pick(g, g.streams...)
	if !computed || in.stage >= stage {
		in = g.from(g.IntN(stage))
	}
	if computed {
		in = pick(g, g.window, g.window, g.window, g.joinStreams)(in)
	}
	if in.stage < stage-1 && g.oneIn(3) {
		in = g.rekeyInto(stage-1, in, g.oneIn(2))
	}
	return g.rekeyInto(stage, in, false)
}

func (g *generator) drawRelease() {
	changes := map[string]int64{}
	for _, s := range g.Steps {
		if s.HasGrace() && !g.oneIn(4) {
			changes[s.Name] = g.grace()
		}
	}
	g.Release = &reference.Release{After: g.IntN(len(g.Input) + 1), Grace: changes}
}
