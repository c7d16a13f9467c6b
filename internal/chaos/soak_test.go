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

var (
	soakFor  = flag.Duration("soak", 0, "how long to soak under each transaction version")
	soakPort = flag.Int("soak-port", 19400, "the first of the six ports of the soak's brokers")
)

const (
	shortSoak = 10 * time.Second
	// movesPerCrash is how often each kind of leader moves between two crashes of a broker.
	movesPerCrash = 4
	movePause     = 1500 * time.Millisecond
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
		t.Run(fmt.Sprint("transactions=", version), func(t *testing.T) { soak(t, startBrokers(t, *soakPort, version), length) })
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
	group.Go(func() error { return b.shake(ctx, t, going, brokerFaults) })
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

// shake crashes brokers and moves leaders for as long as going says.
func (b *brokers) shake(ctx context.Context, t *testing.T, going func() bool, faults tally) error {
	random := rand.New(rand.NewPCG(*seed, 1))
	moves := []struct {
		name   string
		chosen func(topic string) bool
	}{
		{"partition leaders moved", func(topic string) bool { return !strings.HasPrefix(topic, "__") }},
		{"group coordinator moved", func(topic string) bool { return topic == "__consumer_offsets" }},
		{"transaction coordinators moved", func(topic string) bool { return topic == "__transaction_state" }},
	}
	for n := 0; going(); n++ {
		move := moves[n%len(moves)]
		name, strike := move.name, func() error { return b.moveLeaders(ctx, move.chosen) }
		if n%(movesPerCrash*len(moves)+1) == len(moves) {
			name, strike = "broker killed and restarted", func() error {
				return b.crash(ctx, random.IntN(brokerCount), time.Duration(random.Int64N(int64(5*time.Second))))
			}
		}
		t.Logf("%s %s", time.Now().Format("15:04:05.000"), name)
		if err := strike(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		faults[name]++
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
