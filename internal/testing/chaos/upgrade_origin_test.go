package chaos

import (
	"fmt"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/deadletter"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
)

const relayJob = "./testdata/relay"

func TestOriginsTravelOnlyWhileNoWorkerOfTheFirstReleaseCouldPassThemOn(t *testing.T) {
	old := firstReleases(t, "relay")
	t.Parallel()
	current, c := kafkatest.Build(t, relayJob), kafkatest.Start(t)
	job, input, output := c.Name("relay"), c.Topic("in", 4), c.Topic("out", 1)
	start := func(executable string) *kafkatest.Worker {
		return c.Worker(executable, "--job", job, "--input", input, "--output", output, "--memory", "64MiB", "--drain-timeout", "1s")
	}
	awaitTasks := func(w *kafkatest.Worker, count float64) {
		kafkatest.Eventually(t, kafkatest.Timeout, func() error {
			if got := w.Metric("lockstep_tasks", "state=running"); got != count {
				return fmt.Errorf("process %d runs %v tasks", w.Pid(), got)
			}
			return nil
		})
	}
	// Each round sends so many good records, and as many bad ones. It returns how many of its letters have an origin.
	const perRound = 20
	sent := 0
	round := func() (withOrigin int) {
		for range perRound {
			sent++
			c.Produce(input, kafkatest.Record(fmt.Sprint(sent), "good"), kafkatest.Record(fmt.Sprint(sent), "bad"))
		}
		kafkatest.Eventually(t, kafkatest.Timeout, func() error {
			if out, dead := len(c.Read(output)), len(c.Read(names.DeadLetters(job))); out != sent || dead != sent {
				return fmt.Errorf("of %d, %d are out and %d dead", sent, out, dead)
			}
			return nil
		})
		for _, dead := range c.Read(names.DeadLetters(job))[sent-perRound:] {
			letter, _, err := deadletter.Detach(dead.Headers)
			must(t, err)
			if letter.Origin.Topic == input {
				withOrigin++
			}
		}
		return withOrigin
	}

	first := start(old)
	awaitTasks(first, 8)
	second := start(current)
	awaitTasks(second, 4)
	mixed := round()
	first.Terminate()
	first.Wait()
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		if members := second.Metric("lockstep_group_members"); members != 1 {
			return fmt.Errorf("the group has %v members", members)
		}
		return nil
	})
	upgraded := round()
	awaitTasks(start(old), 4)
	goingBack := round()

	if mixed != 0 || upgraded != perRound || goingBack != 0 {
		t.Errorf("%d letters have an origin in a mixed group, %d after the upgrade, and %d on the way back", mixed, upgraded, goingBack)
	}
	for _, r := range c.Read(output) {
		if len(r.Headers) > 0 {
			t.Fatalf("an output has the headers %q", r.Headers)
		}
	}
}
