package devbroker

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func start(t testing.TB, cfg Config) *Broker {
	t.Helper()
	b, err := Start(cfg)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func client(t testing.TB, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	cl, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(cl.Close)
	return cl
}

// fill creates a topic of four partitions and writes the numbers below n, each its own key.
func fill(t testing.TB, addr, topic string, n int) {
	t.Helper()
	_, err := kadm.NewClient(client(t, addr)).CreateTopic(bounded(t), 4, -1, nil, topic)
	must(t, err)
	produceNumbers(t, addr, topic, 0, n)
}

func produceNumbers(t testing.TB, addr, topic string, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(i)), Value: []byte(strconv.Itoa(i))})
	}
	must(t, client(t, addr).ProduceSync(bounded(t), records...).FirstErr())
}

// awaitShares waits until a group is stable and its members hold these numbers of partitions, largest first.
func awaitShares(t testing.TB, addr, group string, want ...int) {
	t.Helper()
	admin := kadm.NewClient(client(t, addr))
	eventually(t, fmt.Sprint(group, " to have shares ", want), func() bool {
		groups, _ := admin.DescribeGroups(t.Context(), group)
		var shares []int
		for _, m := range groups[group].Members {
			held := 0
			if a, ok := m.Assigned.AsConsumer(); ok {
				for _, topic := range a.Topics {
					held += len(topic.Partitions)
				}
			}
			shares = append(shares, held)
		}
		slices.SortFunc(shares, func(a, b int) int { return b - a })
		return groups[group].State == "Stable" && slices.Equal(shares, want)
	})
}

// expectOnce reads a topic's committed records up to its end, and wants the numbers below n, once each.
func expectOnce(t testing.TB, addr, topic string, n int) {
	t.Helper()
	ctx := bounded(t)
	cl := client(t, addr, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	seen, next := map[string]int{}, map[int32]int64{}
	for atEnd := false; len(seen) < n || !atEnd; {
		fetches := cl.PollFetches(ctx)
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
				seen[string(r.Value)]++
			}
		}
		ends, err := kadm.NewClient(cl).ListEndOffsets(ctx, topic)
		must(t, err)
		atEnd = true
		ends.Each(func(end kadm.ListedOffset) { atEnd = atEnd && next[end.Partition] == end.Offset })
	}
	for i := range n {
		if count := seen[strconv.Itoa(i)]; count != 1 {
			t.Errorf("%s holds %d %d times", topic, i, count)
		}
	}
}

func TestKgoConsumersRebalance(t *testing.T) {
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			addr := start(t, Config{}).Addr()
			fill(t, addr, "in", 100)
			opts := []kgo.Opt{kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.Balancers(balancer), kgo.HeartbeatInterval(100 * time.Millisecond)}
			first := client(t, addr, opts...)
			for n := 0; n < 100; {
				fetches := first.PollFetches(bounded(t))
				must(t, fetches.Err())
				n += fetches.NumRecords()
			}
			must(t, first.CommitUncommittedOffsets(bounded(t)))
			second := client(t, addr, opts...)
			awaitShares(t, addr, "g", 2, 2)
			first.Close()
			awaitShares(t, addr, "g", 4)
			lags, err := kadm.NewClient(second).Lag(bounded(t), "g")
			must(t, err)
			if lag := lags["g"].Lag; len(lag["in"]) != 4 || lag.Total() != 0 {
				t.Errorf("lag = %+v, want four partitions without any", lag)
			}
		})
	}
}

func TestGroupTransactSessionsCopyExactlyOnce(t *testing.T) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("transaction version ", version), func(t *testing.T) {
			addr := start(t, Config{TransactionVersion: version, OnDisk: true}).Addr()
			fill(t, addr, "in", 400)
			fill(t, addr, "out", 0)
			var copiers sync.WaitGroup
			defer copiers.Wait()
			ctx, cancel := context.WithCancel(bounded(t))
			defer cancel()
			copiers.Go(func() { copyInTransactions(ctx, t, addr, "a") })
			awaitShares(t, addr, "copy", 4)
			copiers.Go(func() { copyInTransactions(ctx, t, addr, "b") })
			awaitShares(t, addr, "copy", 2, 2)
			expectOnce(t, addr, "out", 400)
		})
	}
}

// copyInTransactions aborts every third transaction, after its records have reached the broker.
func copyInTransactions(ctx context.Context, t *testing.T, addr, id string) {
	s, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(addr), kgo.TransactionalID(id), kgo.ConsumerGroup("copy"), kgo.ConsumeTopics("in"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(100*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		t.Error(err)
		return
	}
	defer s.Close()
	for n := 0; err == nil && ctx.Err() == nil; n++ {
		records := s.PollRecords(ctx, 25).Records()
		if err = s.Begin(); err != nil {
			break
		}
		var copies []*kgo.Record
		for _, r := range records {
			copies = append(copies, &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value})
		}
		produced := s.ProduceSync(ctx, copies...).FirstErr() == nil
		_, err = s.End(ctx, kgo.TransactionEndTry(produced && n%3 != 0))
	}
	if ctx.Err() == nil {
		t.Errorf("copier %s: %v", id, err)
	}
}
