package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// testFaults gives check the right outputs, and then each kind of bad ones. Outputs hold the given field.
func testFaults(t *testing.T, right []*kgo.Record, field string, check func([]*kgo.Record) error) {
	if err := check(right); err != nil {
		t.Fatalf("the right outputs were refused: %v", err)
	}
	first, rest := right[0], right[1:]
	wrong := strings.Replace(string(first.Value), `"`+field+`":`, `"`+field+`":1`, 1)
	for name, outputs := range map[string][]*kgo.Record{
		"wrong value": append([]*kgo.Record{kgo.KeyStringRecord(string(first.Key), wrong)}, rest...),
		"wrong key":   append([]*kgo.Record{kgo.KeyStringRecord("other", string(first.Value))}, rest...),
		"missing":     rest,
		"repeated":    append(slices.Clone(right), first),
		"foreign":     append(slices.Clone(right), kgo.StringRecord("{")),
	} {
		if check(outputs) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestLedgerCheckCatchesFaults(t *testing.T) {
	p := payments{count: 20, accounts: 20, everyAccount: true}
	ledger := p.newLedger()
	var right []*kgo.Record
	for payment := range p.records(ledger) {
		head, _, _ := strings.Cut(string(payment.Value), `,"memo"`)
		right = append(right, kgo.KeyStringRecord(string(payment.Key), head+`,"seq":1}`))
	}
	check := func(outputs []*kgo.Record, committed int) error {
		checker := ledger.NewChecker()
		for _, r := range outputs {
			checker.Observe(r.Key, r.Value)
		}
		return judge(checker.Report(), committed)
	}
	testFaults(t, right, "seq", func(outputs []*kgo.Record) error { return check(outputs, p.count) })

	for answered, ok := range map[int]bool{9: false, 10: true, 11: false} {
		if err := check(right[:answered], 10); (err == nil) != ok {
			t.Errorf("%d outputs of a run that was cut short after 10: %v", answered, err)
		}
	}
}

func TestFlightsCheckCatchesFaults(t *testing.T) {
	flights := slices.Values([]flight{{minute: 0, delay: 15}, {minute: 1439, delay: -20, origin: states}, {minute: 1440, delay: 14, origin: 1}})
	right := []*kgo.Record{
		kgo.KeyStringRecord("AA", `{"state":"AA","day":"2001-01-01","flights":2,"delayed":1,"delay_minutes":-5}`),
		kgo.KeyStringRecord("AB", `{"state":"AB","day":"2001-01-02","flights":1,"delayed":0,"delay_minutes":14}`),
	}
	testFaults(t, right, "flights", func(outputs []*kgo.Record) error {
		checker := newDayChecker(flights)
		for _, r := range outputs {
			checker.observe(r)
		}
		missing, fault := checker.verdict()
		if missing > 0 {
			return fmt.Errorf("%d are missing", missing)
		}
		return fault
	})
}

func TestRowsCheckCatchesFaults(t *testing.T) {
	p := payments{count: 20, accounts: 20}
	testFaults(t, slices.Collect(p.records(p.newLedger())), "cents", func(outputs []*kgo.Record) error {
		return sameRows(p.copyText(), func(out io.Writer) error {
			for _, r := range slices.Backward(outputs) {
				row := paymentRow{Account: string(r.Key)}
				_ = json.Unmarshal(r.Value, &row) // A row that is not JSON stays empty.
				fmt.Fprintf(out, "%s\t%s\t%d\n", row.Account, row.ID, row.Cents)
			}
			return nil
		})
	})
}

func TestThroughputLeavesOutTheStart(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	got := throughput([]mark{{at(0), 0, 0}, {at(5), 200, time.Second}, {at(8), 400, 2 * time.Second}, {at(10), 1000, 5 * time.Second}})
	if want := (figures{"rate": 300, "cpu": 5000, "seconds": 10}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFlinksWaitForItsLastCheckpointIsNotTimed(t *testing.T) {
	at := func(millis int64, records int) mark { return mark{at: time.UnixMilli(millis), records: records} }
	marks := []mark{at(0, 0), at(4950, 200), at(5000, 400), at(5950, 600), at(6000, 800), at(6950, 810), at(7000, 820)}
	if got := throughput(fullCheckpoints(marks))["rate"]; got != 400 {
		t.Errorf("the rate is %g, want 400", got)
	}
}

func TestWaitsCountFromTheDueTime(t *testing.T) {
	s := stopwatch{epoch: time.Now()}
	answer := func(number int, partition int32, at time.Duration) {
		s.answer(&kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"id":"p-%d"}`, number)}, at)
	}
	s.expect(100, 10)
	s.expect(101, 20)
	s.expect(102, 30)
	answer(99, 0, 11) // preloaded
	answer(100, 0, 15)
	answer(102, 1, 32)
	if index, due := s.oldestOpen(); index != 1 || due != 20 {
		t.Errorf("the oldest open payment is %d, due at %d", index, due)
	}
	answer(101, 0, 90)
	if got := s.waits(0, noPartition); !slices.Equal(got, []time.Duration{2, 5, 70}) || quantile(got, 0.5) != 5 || quantile(got, 0.99) != 70 {
		t.Errorf("waits: %d", got)
	}
	if got := s.waits(1, 1); !slices.Equal(got, []time.Duration{70}) {
		t.Errorf("waits from the second on, without partition 1: %d", got)
	}
}

func TestSalesCheckCatchesFaults(t *testing.T) {
	s := shop{2, func(int) int { return 0 }, func(int) string { return "DE" }}
	first, second := kgo.KeyStringRecord("0", `{"cents":0,"country":"DE"}`), kgo.KeyStringRecord("1", `{"cents":1,"country":"DE"}`)
	for name, outputs := range map[string][]*kgo.Record{
		"":        {first, second},
		"lost":    {first, first},
		"wrong":   {first, second, kgo.KeyStringRecord("1", `{"cents":1,"country":"FR"}`)},
		"deleted": {first, second, {Key: []byte("1")}},
		"unknown": {first, second, kgo.KeyStringRecord("2", `{"cents":2,"country":"DE"}`)},
	} {
		checker := newSaleChecker(s)
		for _, r := range outputs {
			checker.observe(r)
		}
		if right, fault := checker.verdict(); (right == s.orders && fault == nil) != (name == "") {
			t.Errorf("%q: %d are right, and the fault is %v", name, right, fault)
		}
	}
}

func TestAQueryEndsWhenEveryPartitionsLastOutputHasCommitted(t *testing.T) {
	samples := []sample{{took: 1, stable: [partitions]int64{9, 2}}, {took: 2, stable: [partitions]int64{9, 4}}, {took: 3, stable: [partitions]int64{10, 5}}}
	if end, err := firstCovering(samples, [partitions]int64{8, 4}); err != nil || end.took != 2 {
		t.Errorf("got %v, %v", end, err)
	}
	if _, err := firstCovering(samples, [partitions]int64{8, 6}); err == nil {
		t.Error("an output after the last sample was timed")
	}
}

func TestSkewedAccountsFollowZipfsLaw(t *testing.T) {
	p := payments{count: 100_000, accounts: 1_000_000, skewed: true}
	counts := map[int]int{}
	for n := range p.count {
		counts[p.skewedAccount(n)]++
	}
	busiest := slices.Sorted(maps.Values(counts))
	slices.Reverse(busiest)
	if ratio := float64(busiest[4]) / float64(busiest[49]); ratio < 8 || ratio > 12 {
		t.Errorf("the 5th account has %d payments, and the 50th %d", busiest[4], busiest[49])
	}
}

func TestChangesCheckCatchesFaults(t *testing.T) {
	for _, format := range [][2]string{{`%d`, `{"op":%q,"row":{"cents":%d}}`}, {`{"id":%d}`, `{"op":%q,"after":{"cents":%d}}`}} {
		var right []*kgo.Record
		for n := range 2 * changesEach {
			c := loggedChange(n)
			right = append(right, kgo.KeyStringRecord(fmt.Sprintf(format[0], c.id), fmt.Sprintf(format[1], c.op, c.cents)))
		}
		testFaults(t, right, "cents", func(outputs []*kgo.Record) error {
			var checker changeChecker
			for _, r := range outputs {
				checker.observe(r.Key, r.Value)
			}
			return checker.verdict(len(right))
		})
	}
}
