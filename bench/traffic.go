package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/oracle"
)

// A timing is the life of one paced payment, on its stopwatch's clock.
type timing struct {
	due, answered time.Duration // answered is zero until then
	partition     int32
}

// A stopwatch times paced payments, from when each was due to be sent until its output was read. So a feed that falls
// behind cannot hide a delay.
type stopwatch struct {
	epoch time.Time

	mu      sync.Mutex
	first   int // the number of the first paced payment
	timings []timing
	settled int // the timings before this one are answered
}

func (s *stopwatch) now() time.Duration { return time.Since(s.epoch) }

// expect must be called for consecutive payments, each before it is sent.
func (s *stopwatch) expect(number int, due time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first = number - len(s.timings)
	s.timings = append(s.timings, timing{due: due})
}

// answer notes an output. Judging it is the oracle's work.
func (s *stopwatch) answer(output *kgo.Record, at time.Duration) {
	_, rest, _ := bytes.Cut(output.Value, []byte(`"p-`))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	number, err := strconv.Atoi(string(digits))
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := number - s.first; err == nil && i >= 0 && i < len(s.timings) {
		s.timings[i].answered, s.timings[i].partition = at, output.Partition
	}
}

// oldestOpen returns the index and the due time of the oldest payment without an answer, or else of one due now.
func (s *stopwatch) oldestOpen() (index int, due time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.settled < len(s.timings); s.settled++ {
		if t := s.timings[s.settled]; t.answered == 0 {
			return s.settled, t.due
		}
	}
	return s.settled, s.now()
}

// noPartition is a partition that nothing is on.
const noPartition = -1

// waits returns, in order of length, the waits of the payments from an index on, but for those of one partition.
// All must have their answers.
func (s *stopwatch) waits(from int, except int32) (sorted []time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.timings[from:] {
		if t.partition != except {
			sorted = append(sorted, t.answered-t.due)
		}
	}
	slices.Sort(sorted)
	return sorted
}

func quantile(sorted []time.Duration, q float64) time.Duration {
	return sorted[int(math.Ceil(q*float64(len(sorted))))-1]
}

// traffic feeds a fleet with payments, and checks and times its outputs as they commit.
type traffic struct {
	*fleet
	stopwatch
	ledger   *oracle.Ledger
	checker  *oracle.Checker
	producer *kgo.Client
}

// deployLive is deploy for a job that is fed while it runs. Every payment must have its right output in the end.
func (t *trial) deployLive(ctx context.Context, accounts int, d deployment, use func(context.Context, *traffic) error) error {
	return t.deploy(ctx, d, func(ctx context.Context, f *fleet) (err error) {
		tr := &traffic{fleet: f, stopwatch: stopwatch{epoch: time.Now()}, ledger: payments{accounts: accounts}.newLedger()}
		tr.checker = tr.ledger.NewChecker()
		if tr.producer, err = kgo.NewClient(t.seeds(), kgo.ProducerLinger(0), kgo.DefaultProduceTopic(f.input)); err != nil {
			return err
		}
		defer tr.producer.Close()
		reader, err := oracle.Follow(f.output, func(r *kgo.Record) {
			tr.answer(r, tr.now())
			tr.checker.Observe(r.Key, r.Value)
		}, t.seeds())
		if err != nil {
			return err
		}
		defer reader.Close()
		if err := use(ctx, tr); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, t.patience)
		defer cancel()
		if err := reader.CatchUp(ctx); err != nil {
			return err
		}
		return tr.checker.Report().Err()
	})
}

// A load is so many payments a second.
type load struct {
	spread int // over all accounts
	hot    int // more, for account 0
}

// pace sends payments until they have been due for so long, or stop is closed. It wakes once a millisecond at most.
func (tr *traffic) pace(ctx context.Context, l load, lasting time.Duration, stop <-chan struct{}) {
	sent := func(_ *kgo.Record, err error) {
		if err != nil {
			tr.fail(fmt.Errorf("send a payment: %w", err))
		}
	}
	start, rate := tr.now(), l.spread+l.hot
	for n := 0; ctx.Err() == nil; n++ {
		due := start + time.Duration(n)*time.Second/time.Duration(rate)
		if early := due - tr.now(); early > 0 {
			time.Sleep(max(early, time.Millisecond))
		}
		select {
		case <-stop:
			return
		default:
		}
		if due-start >= lasting {
			return
		}
		tr.expect(int(tr.ledger.Sent()), due)
		if n*l.spread%rate < l.spread {
			tr.producer.Produce(ctx, kgo.KeySliceRecord(tr.ledger.Next()), sent)
		} else {
			tr.producer.Produce(ctx, kgo.KeySliceRecord(tr.ledger.NextFor(0)), sent)
		}
	}
}

// drain waits until every payment has been answered. It fails at the first wrong output.
func (tr *traffic) drain(ctx context.Context) error {
	var verdict oracle.Report
	err := await(ctx, "outputs", tr.patience, func() (int, bool) {
		verdict = tr.checker.Report()
		return int(verdict.Answered), verdict.Lost == 0 || verdict.Broken()
	})
	if err != nil {
		return fmt.Errorf("%w: %w", err, verdict.Err())
	}
	return verdict.Err()
}

// startAll starts a worker on each disk, and waits until they share the input.
func (tr *traffic) startAll(ctx context.Context, static bool, disks ...string) error {
	for _, disk := range disks {
		if _, err := tr.start(disk, static); err != nil {
			return err
		}
	}
	if tr.onFlink() { // It joins no group.
		return nil
	}
	return tr.awaitBalance(ctx, len(disks), 3*tr.patience)
}

func (tr *traffic) awaitBalance(ctx context.Context, members int, patience time.Duration) error {
	return await(ctx, "a balanced group", patience, func() (int, bool) { return 0, tr.balanced(ctx, members) })
}
