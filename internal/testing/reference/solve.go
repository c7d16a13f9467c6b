package reference

import (
	"cmp"
	"fmt"
	"slices"
)

// Output is a record that a job writes. An empty key is null, and an empty value is a tombstone.
//
// A dead letter has the topic [DeadLetters]. Its key is the name of the input, re-key, window or join that it came
// from, and its value what is known of the record: key and value for an input, and the key for a re-key.
type Output struct{ Topic, Key, Value string }

// DeadLetters is the topic of the dead letters.
const DeadLetters = "dlq"

// Answer is what a job writes, in no order.
type Answer struct {
	All []Output // once its input has ended
	Due []Output // the part of All that must be out before then
	// A view's topic counts by the last record of each key. For some joins by a foreign key, Histories holds by topic
	// and key the values that the left row has had. Its results may skip some, but must not go back.
	Histories map[Output][]string
}

// UndeterminedError says that a step gives what the run makes of it.
type UndeterminedError struct{ Step, Why string }

func (e *UndeterminedError) Error() string {
	return fmt.Sprintf("the answer of step %s depends on %s", e.Step, e.Why)
}

// steps computes each kind of step that is not an input. A function reads e.streams, and adds to it by e.give.
var steps = map[Kind]func(*solver, *Step){
	Filter: filter, Branch: filter, Map: mapValues, FlatMap: flatMap, Merge: merge, Rekey: rekey, Distinct: distinct,
	Tumbling: fixedWindows, Hopping: fixedWindows, Days: fixedWindows, Sessions: sessions, Sliding: sliding,
	JoinStreams: joinStreams, AsLookup: table, AsLatest: table, Join: join, Get: join,
	Number: number, Count: count, Buckets: buckets, Timeout: timeout, Recall: recall, Async: async, Effect: effect,
	AsView: asView, Apply: apply, FilterView: filterView, MapView: mapView, Coalesce: mapView, JoinViews: joinViews, ForeignJoin: foreignJoin,
	GroupBy: groupRows, GroupStream: groupRows, Changes: changes, ViewLookup: viewLookup, ViewTable: table,
}

type solver struct {
	*Case
	was              int    // partitions before a rescale; the case has those after it
	first, last      *graph // before and after the release
	clocks           map[int][]*Step
	atRelease, atEnd marks
	streams          map[string][]record
	stalled          map[int]bool
	answer           Answer
	err              error

	// Of the stage at hand.
	dead     map[callID]bool
	failures []record
	written  []written
}

type written struct {
	Output
	due bool
}

// Solve computes a case's answer. Its only error is an [UndeterminedError].
func Solve(c *Case) (Answer, error) {
	e := &solver{
		Case: c, first: newGraph(c.Steps), last: newGraph(c.Released()), clocks: map[int][]*Step{},
		atRelease: marks{}, atEnd: marks{}, streams: map[string][]record{}, stalled: map[int]bool{},
		answer: Answer{Histories: map[Output][]string{}},
	}
	if c.Rescale != nil {
		after := *c
		after.Partitions, e.was, e.Case = c.Rescale.To, c.Partitions, &after
	}
	stages := 0
	for i := range c.Steps {
		s := &c.Steps[i]
		stages = max(stages, s.Stage+1)
		if s.is(From, Global) {
			e.read(s)
		}
		if e.first.grace(s.Name) != e.last.grace(s.Name) && e.first.mayWait(s.Stage) {
			e.undetermined(s, "how far the waiting records have come at the release")
		}
	}
	for stage := range stages {
		e.clocks[stage] = e.first.clocks(stage)
	}
	for stage := 0; stage < stages && e.err == nil; stage++ {
		e.solveStage(stage)
	}
	return e.answer, e.err
}

// solveStage computes a stage again and again, each time without the calls that have failed, until none does.
func (e *solver) solveStage(stage int) {
	e.dead = map[callID]bool{}
	var letters []written
	for e.computeStage(stage); len(e.failures) > 0 && e.err == nil; e.computeStage(stage) {
		e.stalled[stage] = e.stalled[stage] || e.stalls(stage) // A record waits before it fails.
		for _, r := range e.certainFailures() {
			if !e.dead[r.call.id] {
				e.dead[r.call.id] = true
				letters = append(letters, written{r.call.letter, r.call.due && r.due})
			}
		}
	}
	e.stalled[stage] = e.stalled[stage] || e.stalls(stage)
	for _, w := range append(e.written, letters...) {
		e.answer.All = append(e.answer.All, w.Output)
		if w.due && !e.stalled[stage] {
			e.answer.Due = append(e.answer.Due, w.Output)
		}
	}
}

// certainFailures leaves out those that may be due to a call that has itself failed, and is yet to be undone.
func (e *solver) certainFailures() []record {
	own := slices.DeleteFunc(slices.Clone(e.failures), func(r record) bool { return r.stateful })
	if len(own) > 0 {
		return own
	}
	// Records that enter the stage come before the results that are made of them, and a table's come first.
	rank := func(r record) int {
		switch s := &e.Steps[r.call.id.step]; {
		case s.is(From, Rekey) && e.first.feeds(s.Name, isTable):
			return -2
		case s.is(From, Rekey):
			return -1
		}
		return r.call.id.step
	}
	return []record{slices.MinFunc(e.failures, func(a, b record) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.call.seq, b.call.seq))
	})}
}

func (e *solver) computeStage(stage int) {
	e.failures, e.written = nil, nil
	for i := range e.Steps {
		s := &e.Steps[i]
		if compute := steps[s.Kind]; compute != nil && e.first.home(s) == stage {
			e.streams[s.Name], e.streams[s.Side()] = nil, nil
			compute(e, s)
		}
		if s.Stage == stage {
			e.finish(s)
		}
	}
}

// finish drops the records of failed calls from a step's streams, and writes those streams that no step reads.
func (e *solver) finish(s *Step) {
	if s.IsView() && len(e.Readers(s.Name)) == 0 {
		e.writeView(s)
	}
	for _, stream := range s.Streams() {
		e.streams[stream] = slices.DeleteFunc(e.streams[stream], func(r record) bool { return r.call != nil && e.dead[r.call.id] })
		if s.Kind == From {
			e.checkTimes(s)
		}
		if len(e.Readers(stream)) > 0 {
			continue
		}
		for _, r := range e.streams[stream] {
			if !s.Plain {
				r.value = At(r.value, r.time)
			}
			e.write(stream, r)
		}
	}
}

func (e *solver) give(stream string, r record) { e.streams[stream] = append(e.streams[stream], r) }

func (e *solver) write(topic string, r record) {
	e.written = append(e.written, written{Output{topic, r.key, r.value}, r.due})
}

// fail makes a dead letter of the call that led to a record.
func (e *solver) fail(s *Step, r record) {
	if r.call == nil {
		e.undetermined(s, "which record of a pair came second")
		return
	}
	e.failures = append(e.failures, r)
}

func (e *solver) giveLate(s *Step, r record) {
	if s.KeepLate {
		e.give(s.Side(), r)
	} else {
		e.fail(s, r)
	}
}

func (e *solver) undetermined(s *Step, why string) {
	if e.err == nil {
		e.err = &UndeterminedError{s.Name, why}
	}
}

// requireOrder sorts records by arrival, for a step that depends on that.
func (e *solver) requireOrder(s *Step, records []record) {
	if !inOrder(records) {
		e.undetermined(s, "the order between partitions")
	}
}

// result is a record that time brings forth. It has its own time as its mark, and is a call of its own.
func (e *solver) result(s *Step, of record, value string, time int64, id callID, due bool) record {
	id.step = e.first.makers[s.Name]
	return record{
		key: of.key, value: value, time: time, mark: time, partition: of.partition,
		path: e.extend(s.Name, "", of), seq: time, stateful: true, due: due,
		call: &call{id: id, letter: Output{DeadLetters, s.Name, ""}, seq: time, due: due},
	}
}
