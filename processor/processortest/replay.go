package processortest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/processor"
)

const (
	// crashingRuns is how many seeds CheckReplay tries.
	crashingRuns = 8
	// shownDifferences is how many records its failure lists.
	shownDifferences = 10
)

// CheckReplay fails the test unless a job gives one answer, however it is run: live, as a backfill, with each stage
// lagging in turn, and with crashes. For each run it builds the job, has send write the input, and ends that.
//
// An answer is the keys, values and headers in each topic that the job writes, and the source and key of each dead
// letter, in any order. Of a view that is written to a topic, only the rows in the end count. docs/time.md lists what may make two answers differ.
//
// The job may be paused while send runs, so send should only write records, and the same ones each time.
func CheckReplay(t testing.TB, build func() *processor.Job, options Options, send func(*Driver)) {
	t.Helper()
	firstSeed := max(options.Seed, 1)
	runs := uint64(0)
	run := func(seed uint64, prepare func(*Driver)) *Driver {
		t.Helper()
		options.Seed = seed
		d := New(t, build(), options)
		runs++
		d.seedIDs(runs) // The runs may share a fake service.
		prepare(d)
		send(d)
		d.End()
		return d
	}
	asItComes := func(*Driver) {}
	live := run(0, asItComes)
	want := live.answer()
	if len(want) == 0 && live.err == nil {
		t.Errorf("processortest: the job wrote nothing, so there is no answer to compare")
		return
	}
	agrees := func(how string, d *Driver) bool {
		t.Helper()
		differences := d.answer().differences(want)
		if differences != "" {
			t.Errorf("processortest: the job's answer %s is not its answer live:%s", how, differences)
		}
		return differences == ""
	}
	same := agrees("as a backfill", run(0, (*Driver).Pause))
	for _, stage := range live.stageNames() {
		same = same && agrees("while stage "+stage+" lags", run(0, func(d *Driver) { d.PauseStage(stage) }))
	}
	for seed := firstSeed; seed < firstSeed+crashingRuns; seed += 2 {
		same = same && agrees(fmt.Sprintf("with crashes (Options.Seed %d)", seed), run(seed, asItComes))
		same = same && agrees(fmt.Sprintf("as a backfill with crashes (Options.Seed %d)", seed+1), run(seed+1, (*Driver).Pause))
	}
}

// answer counts records by their description.
type answer map[string]int

func (d *Driver) answer() answer {
	counts := answer{}
	for name, t := range d.topics {
		if t.output && (!names.IsInternal(d.job, name) || name == names.DeadLetters(d.job)) {
			records := slices.Concat(t.logs...)
			if slices.Contains(d.plan.ViewOutputs, name) {
				records = compacted(records)
			}
			for _, r := range records {
				counts[d.describe(name, r)]++
			}
		}
	}
	return counts
}

// compacted keeps the last record of each key, unless that is a tombstone.
func compacted(records []fetch.Record) []fetch.Record {
	last := map[string]fetch.Record{}
	for _, r := range records {
		last[string(r.Key)] = r
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(last)), func(r fetch.Record) bool { return r.Value == nil })
}

func (d *Driver) describe(topic string, r fetch.Record) string {
	quote := func(raw []byte) string {
		if raw == nil {
			return "null"
		}
		return fmt.Sprintf("%q", raw)
	}
	if topic == names.DeadLetters(d.job) {
		letter, _, err := deadletter.Detach(r.Headers())
		d.must(err)
		return fmt.Sprintf("a dead letter from %s%s, key %s", letter.Topic, letter.Timer, quote(r.Key))
	}
	text := fmt.Sprintf("topic %s, key %s, value %s", topic, quote(r.Key), quote(r.Value))
	for _, header := range r.Headers() {
		text += fmt.Sprintf(", header %s=%s", header.Key, quote(header.Value))
	}
	return text
}

// differences has a line for each record that the two answers do not hold equally often.
func (a answer) differences(live answer) string {
	either := maps.Clone(a)
	maps.Copy(either, live)
	var lines []string
	for _, record := range slices.Sorted(maps.Keys(either)) {
		if a[record] != live[record] {
			lines = append(lines, fmt.Sprintf("\n%s: %d live, %d here", record, live[record], a[record]))
		}
	}
	if more := len(lines) - shownDifferences; more > 0 {
		lines = append(lines[:shownDifferences], fmt.Sprintf("\nand %d more", more))
	}
	return strings.Join(lines, "")
}
