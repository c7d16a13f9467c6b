package reference

import (
	"slices"
	"strconv"
)

// noTime is the time of a record that has none that counts.
const noTime = never

// read gives each record of a topic its mark.
func (e *solver) read(s *Step) {
	reached := slices.Repeat([]int64{never}, e.Partitions)
	e.atEnd[s.Name], e.atRelease[s.Name] = reached, slices.Clone(reached)
	rescaled := e.rescaled(s)
	defer rescaled.pass(len(e.Input), reached)
	for i, in := range e.Input {
		if rescaled.pass(i, reached); in.Topic != s.Name {
			continue
		}
		r := record{
			key: in.Key, value: in.Value, time: in.Time, partition: in.Partition, path: s.Name + ":" + strconv.Itoa(in.Partition) + " ", seq: int64(i),
			released: e.Release != nil && i >= e.Release.After, due: true,
		}
		if in.Time == FarFuture || s.By == ByValue && r.tombstone() && !s.Guarded {
			r.time = noTime
			if !e.first.timed(s) {
				e.undetermined(s, "whether anything goes by event time")
			}
		}
		reached[r.partition] = max(reached[r.partition], r.time-s.Disorder)
		r.mark = reached[r.partition]
		if !r.released {
			e.atRelease[s.Name][r.partition] = r.mark
		}
		rescaled.place(i, &r, reached)
		r.call = &call{id: callID{step: e.first.makers[s.Name], index: i}, letter: Output{DeadLetters, s.Name, r.key + "=" + r.value}, seq: r.seq, due: true}
		e.give(s.Name, r)
	}
}

// checkTimes fails the records of an input that have no time.
func (e *solver) checkTimes(s *Step) {
	timeless := func(r record) bool { return r.time == noTime }
	for _, r := range e.streams[s.Name] {
		if timeless(r) {
			e.fail(s, r)
		}
	}
	e.streams[s.Name] = slices.DeleteFunc(e.streams[s.Name], timeless)
}

// extend adds a record's partition of a topic to a path. A rescale keeps only the order of each key.
func (e *solver) extend(topic, path string, r record) string {
	if e.Rescale != nil && !r.nullKey() {
		return path + topic + "/" + r.key + " "
	}
	return path + topic + ":" + strconv.Itoa(r.partition) + " "
}

func filter(e *solver, s *Step) {
	for _, r := range e.streams[s.In[0]] {
		if s.Keeps(r.key, r.value) {
			e.give(s.Name, r)
		} else if s.Kind == Branch {
			e.give(s.Side(), r)
		}
	}
}

func mapValues(e *solver, s *Step) {
	for _, r := range e.streams[s.In[0]] {
		switch value, ok := s.Mapped(r.value); {
		case r.tombstone():
			e.give(s.Name, r)
		case ok:
			e.give(s.Name, r.with(value))
		default:
			e.fail(s, r)
		}
	}
}

func flatMap(e *solver, s *Step) {
	for _, r := range e.streams[s.In[0]] {
		if r.tombstone() {
			e.give(s.Name, r)
			continue
		}
		for _, value := range s.Copies(r.value) {
			e.give(s.Name, r.with(value))
		}
	}
}

func merge(e *solver, s *Step) {
	for _, in := range s.In {
		e.streams[s.Name] = append(e.streams[s.Name], e.streams[in]...)
	}
}

func rekey(e *solver, s *Step) {
	for i, r := range e.streams[s.In[0]] {
		missing := s.By == ByKey && r.nullKey() || s.By == ByValue && r.tombstone()
		if missing && !s.Guarded {
			e.fail(s, r)
			continue
		}
		r.key = s.NewKey(r.key, r.value)
		r.partition = PartitionOf(r.key, e.Partitions)
		if r.path != "" {
			r.path = e.extend(s.Name, r.path, r)
		}
		r.stateful = false
		r.call = &call{id: callID{step: e.first.makers[s.Name], index: i}, letter: Output{DeadLetters, s.Name, r.key}, seq: r.seq, due: r.due}
		e.give(s.Name, r)
	}
}

func distinct(e *solver, s *Step) {
	var identified []record
	for _, r := range e.streams[s.In[0]] {
		switch {
		case r.tombstone():
			e.give(s.Name, r)
		case r.nullKey() && (s.By == "" || !s.Guarded):
			e.fail(s, r)
		case r.nullKey() && e.Rescale != nil:
			e.undetermined(s, "which tasks share the ids of records without a key")
		default:
			identified = append(identified, r)
		}
	}
	for _, same := range groupBy(identified, func(r record) string { return s.ID(r.key, r.value) }) {
		if !inOrder(same) {
			e.requireAlike(s, same)
		}
		covered := int64(never) // up to where the last record that passed drops others
		for _, r := range same {
			r.stateful = true
			switch horizon := e.horizon(s, r); {
			case r.time < covered && covered > horizon:
			case r.time < horizon:
				e.giveLate(s, r)
			default:
				covered = r.time + s.Size
				e.give(s.Name, r)
			}
		}
	}
}

// requireAlike is for records of which any may come first. That does not show if nothing tells them apart.
func (e *solver) requireAlike(s *Step, records []record) {
	first := records[0]
	for i, r := range records {
		if r.value != first.value || r.time != first.time || r.mark != first.mark || r.released != first.released {
			e.undetermined(s, "which of two records with one id comes first")
		}
		records[i].path, records[i].call = "", nil
	}
}
