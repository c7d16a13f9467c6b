// Jobs holds variants of the ledger job. Each adds one kind of cost and gives the same outputs, so one oracle
// judges them all.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"log"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

type balance struct {
	ID    string `json:"id,omitempty"`
	Seq   int64  `json:"seq"`
	Cents int64  `json:"cents"`
}

type record = processor.Record[string, payment]

// far is a span that no run outlasts.
const far = 100 * 365 * 24 * time.Hour

var (
	input  = flag.String("input", "payments", "the `topic` of payments")
	output = flag.String("output", "balances", "the `topic` for balances")
	kind   = flag.String("kind", "plain", "the `variant`: plain, slow, heavy, timers or windows")
)

func main() { processor.Main(build) }

func build() *processor.Job {
	job := processor.NewJob("variant")
	payments := processor.From(job, processor.NewTopic(*input, codec.String, codec.JSON[payment]()))
	balances := processor.NewTopic(*output, codec.String, codec.JSON[balance]())
	if *kind == "windows" {
		inWindows(payments).To(balances)
		return job
	}
	job.Writes(balances)
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[balance]())
	extra := extraWork(job)
	payments.Handle(func(_ context.Context, tx *processor.Tx, r record) error {
		extra(tx, r)
		account, _ := accounts.Get(tx, r.Key)
		after := pay(account, r)
		accounts.Put(tx, r.Key, balance{Seq: after.Seq, Cents: after.Cents})
		balances.Emit(tx, r.Key, after)
		return nil
	})
	return job
}

func pay(before balance, r record) balance {
	return balance{ID: r.Value.ID, Seq: before.Seq + 1, Cents: before.Cents + r.Value.Cents}
}

// inWindows keeps each account in a window that stays open.
func inWindows(payments *processor.Stream[string, payment]) *processor.Stream[string, balance] {
	windows, _ := processor.Aggregate(payments, "accounts", processor.Tumbling(far).EveryUpdate(),
		processor.Fold[string, payment, balance]{Codec: codec.JSON[balance](), Add: pay})
	return processor.Map(windows, func(_ context.Context, _ *processor.Tx, r processor.Record[string, processor.Window[balance]]) (balance, error) {
		return r.Value.Value, nil
	})
}

func extraWork(job *processor.Job) func(*processor.Tx, record) {
	switch *kind {
	case "plain":
		return func(*processor.Tx, record) {}
	case "slow":
		return stall
	case "heavy":
		return hash
	case "timers":
		timer := processor.NewTimer(job, "dormant", codec.String, processor.WallClock, func(context.Context, *processor.Tx, string, time.Time) error {
			return errors.New("a timer fired a century early")
		})
		return func(tx *processor.Tx, r record) { timer.Set(tx, r.Key, tx.Now().Add(far)) }
	}
	log.Fatalf("--kind: no variant is called %q", *kind)
	return nil
}

// stall blocks partition 0 for a second at every 200th record: for most of the time, at 2,000 a second over 12.
func stall(_ *processor.Tx, r record) {
	if r.Partition == 0 && r.Offset%200 == 0 {
		time.Sleep(time.Second)
	}
}

var ballast [64 << 10]byte

func hash(*processor.Tx, record) { sha256.Sum256(ballast[:]) }
