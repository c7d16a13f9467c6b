// Releases is three releases of one job. Each keeps the ledger's contract, and counts events by the minute behind a re-key.
//
// The second adds a table to the ledger, a stage that it sends to, and a stage that sends more events to the windows.
// The third retires the first of those stages.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

var (
	release = flag.Int("release", 1, "which release to be")
	input   = flag.String("input", "", "the `topic` of payments")
	output  = flag.String("output", "", "the `topic` for balances")
	prefix  = flag.String("topics", "", "the `prefix` of the topics events, extra, counts and audit")
)

type entry struct {
	ID    string `json:"id"`
	Seq   int64  `json:"seq"`
	Cents int64  `json:"cents"`
}

type (
	payment = processor.Record[string, entry]
	event   = processor.Record[string, string]
)

func text(name string) *processor.Topic[string, string] {
	return processor.NewTopic(*prefix+name, codec.String, codec.String)
}

func ledger(job *processor.Job) *processor.Stream[string, entry] {
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[entry]())
	payments := processor.From(job, processor.NewTopic(*input, codec.String, codec.JSON[entry]()))
	balances := processor.Map(payments, func(_ context.Context, tx *processor.Tx, r payment) (entry, error) {
		was, _ := accounts.Get(tx, r.Key)
		is := entry{r.Value.ID, was.Seq + 1, was.Cents + r.Value.Cents}
		accounts.Put(tx, r.Key, is)
		return is, nil
	})
	balances.To(processor.NewTopic(*output, codec.String, codec.JSON[entry]()))
	return balances
}

// requireNoGap fails if the stage has not seen each of an account's payments since the first that it saw.
func requireNoGap(balances *processor.Stream[string, entry], table string) *processor.Stream[string, string] {
	seen := processor.NewTable(balances.Stage(), table, codec.String, codec.JSON[int64]())
	return processor.Map(balances, func(_ context.Context, tx *processor.Tx, r payment) (string, error) {
		if last, found := seen.Get(tx, r.Key); found && r.Value.Seq != last+1 {
			return "", fmt.Errorf("in %s, payment %d of %s follows payment %d", table, r.Value.Seq, r.Key, last)
		}
		seen.Put(tx, r.Key, r.Value.Seq)
		return r.Value.ID, nil
	})
}

func count(job *processor.Job) {
	byValue := func(r event) string { return r.Value }
	events := processor.Rekey(processor.From(job.Stage("events"), text("events")), "minutes", codec.String, codec.String, byValue)
	if *release >= 2 {
		extra := processor.From(job.Stage("extra"), text("extra"))
		events = processor.Merge(events, processor.RekeyInto(events.Stage(), extra, "more", codec.String, codec.String, byValue))
	}
	counts, _ := processor.Aggregate(events, "counts", processor.Tumbling(time.Minute), processor.Fold[string, string, int]{
		Codec: codec.JSON[int](),
		Add:   func(n int, _ event) int { return n + 1 },
	})
	processor.Map(counts, func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Window[int]]) (string, error) {
		return fmt.Sprint(r.Key, " ", r.Value.Start.Unix(), " ", r.Value.Value), nil
	}).To(text("counts"))
}

func build() *processor.Job {
	job := processor.NewJob("releases")
	balances := ledger(job)
	if *release >= 2 {
		requireNoGap(balances, "latest")
	}
	switch *release {
	case 2:
		audited := processor.Rekey(balances, "audit", codec.String, codec.JSON[entry](), func(r payment) string { return "audit/" + r.Key })
		requireNoGap(audited, "audited").To(text("audit"))
	case 3:
		job.Retire("audit")
	}
	if *prefix != "" {
		count(job)
	}
	return job
}

func main() { processor.Main(build) }
