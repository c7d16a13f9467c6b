package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var soakFor = flag.Duration("soak", 0, "how long to soak under each transaction version")

const (
	shortSoak = 10 * time.Second
	// movesPerLoss is how often each kind of leader moves between two losses of a broker.
	movesPerLoss = 5
	movePause    = 1500 * time.Millisecond
)

// tally counts faults by kind.
type tally map[string]int

func TestSoak(t *testing.T) {
	needTools(t)
	versions, length := []int{2, 1}, *soakFor
	if length == 0 {
		versions, length = versions[:1], shortSoak
	}
	for _, version := range versions {
		t.Run(fmt.Sprint("transactions=", version), func(t *testing.T) { soak(t, startBrokers(t, version), length) })
	}
}

// soak strikes workers and brokers independently, so that their faults overlap.
func soak(t *testing.T, b *brokers, length time.Duration) {
	s := newStorm(newFleet(t, b.Cluster, ledgerJob, 6, "--standbys", "1", "--keep-copies", "20s"), 3*time.Second)
	s.elder = s.workers[0]
	began, faults, brokerFaults, vitals := time.Now(), tally{}, tally{}, newVitals()
	going := func() bool { return time.Since(began) < length }

	ctx, cancel := context.WithCancel(t.Context())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.shake(ctx, s.load, going, brokerFaults) })
	defer func() {
		cancel()
		_ = group.Wait() // It is checked below, unless the test has failed already.
		maps.Copy(faults, brokerFaults)
		faults.log(t)
	}()
	for going() && ctx.Err() == nil {
		faults[s.next()]++
		vitals.sample(s)
	}
	must(t, group.Wait())
	took := time.Since(began)
	s.awaitBalance()
	s.finish()
	longest := s.longestWait()
	s.checkChangelog()

	t.Logf("%v, %d payments, each with exactly its right output; the longest waited %v", took.Round(time.Second), s.ledger.Sent(), longest.Round(100*time.Millisecond))
	t.Logf("%d of the workers' faults struck inside a commit", s.midway)
	vitals.judge(t)
}

// shake takes brokers away and moves leaders for as long as going says.
func (b *brokers) shake(ctx context.Context, l *load, going func() bool, faults tally) error {
	random := rand.New(rand.NewPCG(*seed, 1))
	move := func(chosen func(topic string) bool) func() error {
		return func() error { return b.moveLeaders(ctx, chosen) }
	}
	lose := func(away, back string) func() error {
		return func() error { return b.lose(ctx, random.IntN(brokerCount), away, back, l) }
	}
	type step struct {
		name   string
		strike func() error
	}
	moves := []step{
		{"partition leaders moved", move(func(topic string) bool { return !strings.HasPrefix(topic, "__") })},
		{"group coordinator moved", move(func(topic string) bool { return topic == "__consumer_offsets" })},
		{"transaction coordinators moved", move(func(topic string) bool { return topic == "__transaction_state" })},
	}
	kill, freeze := []step{{"broker killed and restarted", lose("kill", "resume")}}, []step{{"broker frozen", lose("freeze", "thaw")}}
	lull := slices.Repeat(moves, movesPerLoss)
	steps := slices.Concat(moves, kill, lull, freeze, lull, kill, lull)
	for n := 0; going(); n++ {
		step := steps[n%len(steps)]
		l.t.Logf("%s %s", time.Now().Format("15:04:05.000"), step.name)
		if err := step.strike(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		faults[step.name]++
		time.Sleep(movePause)
	}
	return nil
}

func (faults tally) log(t *testing.T) {
	total := 0
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		t.Logf("%5d %s", faults[name], name)
		total += faults[name]
	}
	t.Logf("%5d faults in all", total)
}
