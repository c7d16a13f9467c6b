package diagnosis

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

// bench is a task on a clock that only it moves. A record takes 1 µs in step 0, and 3 µs in step 1.
type bench struct {
	Meter
	clock   time.Duration
	samples int
	spent   map[StepID]float64
}

func newBench() *bench {
	b := &bench{spent: map[StepID]float64{}}
	b.Init(&graph.Plan{Steps: make([]graph.Step, 2)})
	b.now = func() time.Duration { return b.clock }
	return b
}

// run handles so many records in each of 1,000 spells, which take 2 s in all.
func (b *bench) run(records int, key func(n int) string) {
	for spell := range 1000 {
		end := b.clock + 2*time.Millisecond
		b.Work()
		for i := range records {
			if !b.Due() {
				b.clock += 4 * time.Microsecond
				continue
			}
			b.samples++
			b.Begin()
			b.Key(nil, []byte(key(spell*records+i)))
			b.Enter(0)
			b.clock += time.Microsecond
			b.Enter(1)
			b.clock += 3 * time.Microsecond
			b.End()
		}
		b.Rest()
		b.clock = end
	}
	b.roll()
}

func (b *bench) roll() { b.Roll(func(step StepID, seconds float64) { b.spent[step] += seconds }) }

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s is %.4f, want %.4f", what, got, want)
	}
}

// The tolerances are over seven standard deviations.
func TestAHotKeyIsFoundAmongColdOnesThatComeInAFixedOrder(t *testing.T) {
	b, long := newBench(), strings.Repeat("h", 1000)
	for range 10 {
		b.run(256, func(n int) string {
			if n%4 == 1 {
				return long
			}
			return fmt.Sprint(n)
		})
	}
	shares := map[StepID]float64{}
	near(t, "busy", b.Report(func(step StepID, share float64) { shares[step] = share }), 0.512, 0.001)
	near(t, "the share of step 1", shares[1], 0.384, 0.001)
	near(t, "the seconds of step 0", b.spent[0], 2.56, 0.001)
	hot := b.HotKeys()
	if len(hot) != 1 || !hot[0].Cut || len(hot[0].Key) != maxKeyBytes || b.samples > 5000 {
		t.Fatalf("after %d samples, the hot keys are %+v", b.samples, hot)
	}
	near(t, "its share", hot[0].Share, 0.25, 0.1)
	near(t, "its rate", hot[0].PerSecond, 32000, 13000)
}

func TestThePastFades(t *testing.T) {
	b := newBench()
	b.run(400, func(int) string { return "flood" })
	for range 60 {
		b.run(1, func(int) string { return "trickle" })
	}
	if hot := b.HotKeys(); len(hot) != 1 || string(hot[0].Key) != "trickle" {
		t.Errorf("the hot keys are %+v", hot)
	}
	near(t, "busy", b.Report(func(StepID, float64) {}), 0.002, 0.001)
	for range 60 {
		b.run(0, nil)
	}
	if hot := b.HotKeys(); len(hot) != 0 {
		t.Errorf("an idle task has the hot keys %+v", hot)
	}
}

func TestACallThatDoesNotReturnIsBusy(t *testing.T) {
	b := newBench()
	b.clock = time.Second
	b.Work()
	b.clock = 4 * time.Second
	b.roll()
	near(t, "busy", b.Report(func(StepID, float64) {}), 0.75, 0.001)
}
