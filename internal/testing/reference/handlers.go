package reference

import "slices"

// Seen shows a record as a handler sees it.
func Seen(value string, time int64, late bool) string {
	if late {
		return At(value, time) + "!"
	}
	return At(value, time)
}

func (r record) seen() string { return Seen(r.value, r.time, r.late()) }

func number(e *solver, s *Step) {
	var valued []record
	for _, r := range e.streams[s.In[0]] {
		if r.tombstone() {
			e.give(s.Name, r)
		} else {
			valued = append(valued, r)
		}
	}
	for _, records := range byKey(valued) {
		e.requireOrder(s, records)
		for i, r := range records {
			r.stateful = true
			e.give(s.Name, r.with(Numbered(r.value, int64(i+1))))
		}
	}
}

func count(e *solver, s *Step) {
	for _, records := range byKey(e.streams[s.In[0]]) {
		due := len(slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !r.due }))
		for i, r := range records {
			r.due = i < due
			e.write(s.Name, r.with(Numbered("", int64(i+1))))
		}
	}
}

// fire writes what a timer has collected.
func (e *solver) fire(s *Step, at int64, records []record) {
	var seen []string
	for _, r := range records {
		seen = append(seen, r.seen())
	}
	out := records[0].with(At(Collected(seen), at))
	out.due = at <= e.reached(s.Stage, out.partition)-e.last.stageTrailing(s.Stage)
	e.write(s.Name, out)
}

func buckets(e *solver, s *Step) {
	var onTime []record
	for _, r := range e.streams[s.In[0]] {
		if r.late() {
			e.write(s.Name, r.with(r.seen()))
		} else {
			onTime = append(onTime, r)
		}
	}
	for _, bucket := range groupBy(onTime, func(r record) string { return At(r.key, BucketEnd(r.time, s.Size)) }) {
		e.fire(s, BucketEnd(bucket[0].time, s.Size), bucket)
	}
}

func timeout(e *solver, s *Step) {
	for _, g := range []*graph{e.first, e.last} {
		alone := g.feeders(s.Stage, e.Partitions) == 1 && (e.Rescale == nil || e.Rescale.After == len(e.Input))
		if !alone || !g.punctual(s.In[0]) || g.trailing(s.In[0]) != g.stageTrailing(s.Stage) {
			e.undetermined(s, "whether a timer comes before a later record")
		}
	}
	for _, records := range byKey(e.streams[s.In[0]]) {
		inOrder(records)
		from := 0
		for i, r := range records {
			at := r.time + s.Size
			last := i == len(records)-1
			// Records with one place and time set the same timer, so their order does not show unless that has passed.
			if !last && !r.before(records[i+1]) && (r.path == "" || r.path != records[i+1].path || at <= r.mark) {
				e.undetermined(s, "the order between partitions")
			}
			if last || records[i+1].mark >= at {
				e.fire(s, at, records[from:i+1])
				from = i + 1
			}
		}
	}
}

func recall(e *solver, s *Step) {
	for _, records := range byKey(e.streams[s.In[0]]) {
		e.requireOrder(s, records)
		entry, expires := "", int64(never)
		for _, r := range records {
			found := ""
			if r.mark < expires {
				found = entry
			}
			e.write(s.Name, r.with(Pair(r.seen(), found)))
			if s.Keeps(r.key, r.value) {
				entry, expires = r.seen(), max(expires, r.time+s.Size)
			}
		}
	}
}
