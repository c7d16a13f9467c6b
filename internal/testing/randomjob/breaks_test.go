package randomjob

// A deliberate break undoes one rule of the engine, to show that the tests would notice.
type deliberateBreak struct {
	name  string
	edits []edit
	// caughtBy is empty if random jobs must catch it. Otherwise it is a package and a test, for a rule that random
	// jobs reach rarely or never: they do not add partitions, start in the middle, or have hundreds of matches.
	caughtBy string
}

// An edit finds its place by a piece of source that occurs once in the module. The expression between « and » is then
// replaced by wrong. Both are still evaluated, so neither may have an effect.
type edit struct{ source, wrong string }

func undo(name, source, wrong string) deliberateBreak {
	return deliberateBreak{name: name, edits: []edit{{source, wrong}}}
}

// and adds an edit, for a rule that two places keep.
func (b deliberateBreak) and(source, wrong string) deliberateBreak {
	b.edits = append(b.edits, edit{source, wrong})
	return b
}

func (b deliberateBreak) by(pkg, test string) deliberateBreak {
	b.caughtBy = pkg + " " + test
	return b
}

const faults = "internal/testing/faults"

var deliberateBreaks = []deliberateBreak{
	// Slow calls.
	undo("a record takes its turn before its calls have ended", "if head := in.ahead.head(); «head.unfinished > 0» {", "false"),
	undo("a key's next request gets no turn", "if «first+1 < end» {", "false"),

	// Lookups load first.
	undo("an empty re-key counts as a whole table", "len(in.Writers) > 0 && («in.Lookup» || onWallClock)", "false"),
	undo("a stage is complete before it has read its input", "o.Busy || «o.At < end»", "false"),
	undo("a stage is complete before those that feed it", "w.targetAt = «t.completeAt(w.Upstream(), t.handedOverAt(w.Stage, began))»", "began"),
	undo("a record does not wait for its tables", "if table := t.awaitedBy(in, in.seenAt); «table != nil» {", "false"),
	undo("a table's input that feeds other steps waits for no table", "return in.fillsLookup() && «!in.Shared» }", "true"),
	undo("a table's input that feeds other steps is not read ahead", "return «table == in» ||", "table == in || table.Shared && table.loaded && in.before(table)"),
	undo("a record does not wait for a table that a window fills", "return «in.AsOf && in.Held»", "false"),
	undo("a window's results do not count as held", "a.results.held = «s.held || !windows.updates»", "s.held"),
	undo("an old record waits for tables only up to its own time", "needsTablesTo() int64 { return «max(in.stamp.Time, in.stamp.Watermark)»", "in.stamp.Time").
		by("internal/testing/randomjob", "TestSavedCasesEqualTheReference"),
	undo("a record misses a held update of its own time", "«table.watermark <= in.needsTablesTo()»", "table.watermark < in.needsTablesTo()"),
	undo("a re-keyed deletion is swept", "if value == nil && «!v.ByTime» {\n\t\tc.Enqueue", "true").
		and("if «v.ByTime» {\n\t\t\treturn nil", "false").by("processor", "TestAnOldUpdateFromAnotherPartitionNeverUndoesADeletion"),
	undo("re-keyed updates take effect as they arrive", "if at < old.start() && «v.ByTime» {", "false"),
	undo("the last re-keyed update to arrive is the latest", "found && «version(stored).start() > c.Time()» {", "false"),
	undo("an update takes effect before the one that it follows", "at = «max(at, old.start())»", "at"),

	// What is due at T runs after all input up to T.
	undo("what is due runs before earlier table updates", "if «t.reached < t.watermark» {", "false").
		and("return «len(t.lookups) == 0» || t.awaitedBy", "true").
		and("«takesTurns» && !table.before(in)", "in.loaded && table.loaded"),
	undo("what is due misses a held update of its own time", "«shift(in.watermark, -1)»", "in.watermark").
		by("processor", "TestATimerSeesAWindowsUpdateOfItsOwnTime"),
	undo("timers go before the results that are due with them", "q.due == first.due && «q.Results && !first.Results»", "!q.Results && first.Results"),
	undo("time passes between two results of one time", "max(t.reached, «q.due-1»)", "q.due"),

	// A step that holds records back holds its readers' time back.
	undo("timers ignore how far their stream trails", "q.Delay = «stage.Handlers.Trails»", "0"),
	undo("handlers ignore how far their stream trails", "max(stage.Handlers.Trails, «s.trails»)", "0"),
	undo("a window's grace holds nothing back", "a.results.trails += «grace»", "0"),
	undo("a window's updates hold nothing back", "a.results.trails += «windows.size.Milliseconds()»", "0"),
	undo("a window ignores how far its stream trails", "windows.shape(), «s.trails»+grace,", "0"),
	undo("a stream join's grace holds nothing back", "j.pairs.trails += «j.horizon.Slack»", "0"),
	undo("an outer join holds nothing back", "j.pairs.trails, j.pairs.held = «waitsFor», true", "j.pairs.trails"),
	undo("of two streams that meet only the first trails", "«max(p.trails, other.trails)»", "p.trails"),
	undo("a re-key passes its sender's time on as it is", "shift(reached, «-r.Trails»)", "0"),
	undo("a re-key's reader trails twice", "shift(in.time(), «in.Trails»)", "0"),

	// Time comes from the slowest sender, and only behind its records.
	undo("any sender's record moves time", "«slices.Min(u.senders)»", "head.senderTime"),
	undo("a sender without a time holds nothing back", "at = «task.Never»\n\t\t}\n\t\tif at < least", "task.Forever"),
	undo("a report holds before its records are read", "«in.at.Offset >= u.promises[kept].offset»", "true"),
	undo("a stage is complete while it still makes pairs", "o.Number == 0 || «o.Busy»", "false").
		by("internal/progress", "TestAStageIsCompleteOnlyOnceItsOwnCommitsHaveReachedItsEnds"),
	undo("time moves before an added partition is counted", "if «maps.Equal(counts, t.counts)» {", "t.counts != nil").
		by("internal/progress", "TestAPartitionThatIsAddedDuringALookHoldsTimeBack"),

	// What has closed stays closed.
	undo("a release forgets what has closed", "append(t.floors, «timeIn(last.Passed, h.Name)»)", "Never"),

	// A record is late by its own partition.
	undo("a record loses its mark in a re-key", "max(«in.stamp.Watermark», first.watermark)", "Never"),
	undo("lateness goes by the task's time", "max(«shift(c.stamp.Watermark, -h.Slack)»,", "Never"),
	undo("a result keeps the mark of its cause", "c.SetStamp(«task.ResultAt(at)»)", "task.Stamp{Time: at, Watermark: cause.Watermark}"),
	undo("a TTL goes by the task's time", "now = «c.Horizon(e.Horizon)»", "c.Watermark()"),
	undo("a record counts in the windows that are still open", "start, end := «a.first»(c.Time())", "func(at int64) (int64, int64) {\n"+
		"start, end := a.first(at)\nfor hop := a.step(start, end); end <= c.Horizon(a.horizon) && start+hop <= at; start, end = start+hop, end+hop {}\nreturn start, end }"),

	// Not knowing is not "no".
	undo("forgotten history is answered as absent", "mayBeSwept := «!found» ||", "false"),
	undo("an answer depends on how far the sweep has come", "«end <= horizon» && end != task.Forever", "false"),
	undo("history is swept at once", "stage.MaxTrail+«v.Horizon.Slack»", "0"),
	undo("history is swept under a stream that trails", "v.sweep.Delay = «stage.MaxTrail»,", "0").
		and("«stage.MaxTrail»+v.Horizon.Slack", "0"),
	undo("a forgotten id is answered as new", "if «c.Time() < c.Horizon(horizon)» {", "false"),
	undo("ids are swept before their history ends", "horizon.Trails + «horizon.Slack»", "0"),
	undo("a table's input starts where the job does", "usersTopic && «len(e.Stage.Spec.Inputs[index].Fills) > 0»", "false").
		by(faults, "TestATablesInputIsReadFromItsStartWhereverTheJobStarts"),
	undo("a reset moves a table's input", "if «len(in.Fills) > 0» || in.Fills == nil", "false").
		by(faults, "TestATablesInputIsReadFromItsStartWhereverTheJobStarts"),

	// No step computes from a key or a value that the record does not have.
	undo("a window folds a tombstone", "if «r.Tombstone» {\n\t\t\treturn nil\n\t\t}\n\t\treturn add(", "false"),
	undo("Distinct takes a tombstone for a duplicate", "if «r.Tombstone» {\n\t\t\treturn out.push(ctx, tx, r)", "false"),
	undo("a new key comes from a missing key", "ok && («r.NullKey» || r.Tombstone)", "false"),
	undo("a new key comes from a missing value", "ok && (r.NullKey || «r.Tombstone»)", "false"),
	undo("a time comes from a missing value", "if «r.Tombstone» && (source.input.Stage.Timed", "false"),
	undo("an id comes from a missing key", "if «!r.NullKey» {\n\t\t\treturn own, nil", "true"),
	undo("an inner join drops a tombstone", "kind == Inner && «!r.Tombstone»", "true"),

	// Windows that slide or are corrected, and uneven joins.
	undo("a pane never leaves a sliding window's older part", "w.older = «rest»", "w.older"),
	undo("a correction comes before the result that it corrects", "Results: true, Delay: «wait», Code: task.NewFire(correct)", "onTime.Trails - keepFor"),
	undo("a closed window is forgotten before its last correction", "Delay: wait + «keepFor» + 1", "0"),
	undo("both sides of a stream join reach equally far", "a.At+j.spec.Reach[«otherSide»]+1", "a.Side"),

	// No row of a view ends stale, or comes back.
	undo("a row's update of a lower rank counts", "found && «version(stored).start() > rank» {", "false"),
	undo("a join forgets a deleted row at once", "rows.KeepsDeletes = «true»", "false"),
	undo("a join forgets a deleted row while earlier stages lag", "(in.Lookup || «onWallClock»)", "false").
		by("processor", "TestADeletedRowStaysDeletedHoweverLongAStageLags"),
	undo("a row stays with its old foreign key", "if moved && «old != nil» {", "false"),
	undo("a row that moves to no match keeps its result", "matched || m.keepAlone || «kind == refersAnew»", "false"),
	undo("an update that changes nothing is passed on", "had != (row != nil) || «!bytes.Equal(old, row)»", "had"),
	undo("a row stays in its old group", "if oldGroup != nil && «!stays» {", "false"),
	undo("the least of a group is not replaced", "at+1); «wasFull» {", "false"),
	undo("a fan-out that starts again skips its first rows", "if !more && «f.wraps» {", "false").
		by("processor", "TestARowThatChangesWhileItFansOutReachesEveryRow"),
	undo("a lookup does not wait for a fan-out", "return q.Urgent || «q.Paged» }", "false").
		by("processor", "TestALookupWaitsForAFanOut"),
	undo("a lookup that a release adds does not wait for its rows", "«to.FromView» && !named", "false").
		by("processor", "TestALookupThatAReleaseAddsWaitsForEveryRow"),

	// A rescale and a restore are runs too.
	undo("a moved entry stays with its old task", "return put(«owner», key, value)", "t.partition % s.count"),
	undo("a waiting record stays with its old task", "s.send(to, «s.ownerOf(r.Key, t.partition)», r)", "t.partition % s.count"),
	undo("a key's new records overtake those in its old partition", "task.AppendTime(key, «*latest»), byte(order))", "-*latest"),
	undo("a record does not wait for its key's strays", "return «h.allEnded» || !h.complete.Before(h.seenAt)", "true"),
	undo("a stray is handled where it lies", "return !isHandedOver(r) && «h.ownerOf(r.Key) != h.task.env.Partition»", "false"),
	undo("a handed-over record loses its mark", "Timestamp: r.Timestamp, Mark: «mark», Value", "task.Never"),
	undo("time stands still in what a rescale has handed over", "«h.in.inOrder» && mark > h.mark", "false").
		by("processor", "TestTimersFireWithinTheBacklogOfARescale"),
	undo("a partition goes on from its own mark", "mark := «s.markAfterHandover(in, partition)»\n\tat :=", "done.mark"),
	undo("a new task starts at its furthest source's time", "least = «min(least, s.timeIn(t, in))»", "max(least%task.Forever, s.timeIn(t, in))"),
	undo("ids that no key routes stay with their task", "case «table.Main().Route.Unknown»:", "false"),
	undo("a counter starts again", "if «next > 0» {\n\t\t\tif err := s.putter", "false"),
	undo("a savepoint lacks the records under way", "if «int64(binary.BigEndian.Uint64(offset)) < at.Offset» {", "true"),
	undo("a restore forgets how far a waiting record's sender was", "leastMark); «!sameTasks» {", "true").
		by("internal/testing/randomjob", "TestSavedCasesEqualTheReference"),

	// Folding before a re-key changes no answer.
	undo("a part counts in every window that holds its time", "err != nil || «a.ofParts» {", "false"),
	undo("the parts of two tasks share a key", "uint32(«tx.call.Partition()»))", "0"),

	// Cost follows the work.
	undo("a record misses its key's older sessions", "len(newest) > 0 && «own.First < newest[0].First»", "false"),
	undo("a key's sessions stay in one list", "«len(spans) > maxNewest» && !c.Large()", "false").
		by("processor", "TestOneKeyMayHaveAnyNumberOfOpenSessions"),
	undo("a record starts to wait while another is being paired", "if «j.tickets.next(c) == 0» {", "true").
		by("processor", "TestRecordsThatArriveWhileAnotherIsBeingPairedMeetItOnce"),
}
