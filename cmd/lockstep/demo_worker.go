package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

const demoJob = "ledger"

type (
	demoPayment struct {
		ID    string `json:"id"`
		Cents int64  `json:"cents"`
	}
	demoAccount struct {
		Seq   int64 `json:"seq"`
		Cents int64 `json:"cents"`
	}
	demoBalance struct {
		ID string `json:"id"`
		demoAccount
	}
)

var (
	demoPayments = processor.NewTopic("payments", codec.String, codec.JSON[demoPayment]())
	demoBalances = processor.NewTopic("balances", codec.String, codec.JSON[demoBalance]())
)

func demoLedger() *processor.Job {
	job := processor.NewJob(demoJob)
	accounts := processor.NewTable(job, "accounts", codec.String, codec.JSON[demoAccount]())
	job.Writes(demoBalances)
	processor.From(job, demoPayments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, demoPayment]) error {
		a, _ := accounts.Get(tx, r.Key)
		a.Seq, a.Cents = a.Seq+1, a.Cents+r.Value.Cents
		accounts.Put(tx, r.Key, a)
		demoBalances.Emit(tx, r.Key, demoBalance{r.Value.ID, a})
		return nil
	})
	return job
}

func demoWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "demo-worker NAME BROKER",
		Short:  "Run one worker of the demo in the current directory, until standard input ends",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Ctrl-C reaches the whole process group, but it is for the demo, which needs its workers to finish.
			signal.Ignore(os.Interrupt, syscall.SIGHUP)
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
			defer stop()
			go func() {
				_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // ends with the demo, however that ends
				os.Exit(1)
			}()
			return demoLedger().Run(ctx, processor.Config{
				Brokers:        []string{args[1]},
				StateDir:       "state",
				Rack:           args[0], // also tells the demo which member is which
				Standbys:       1,
				Memory:         64 << 20,
				SessionTimeout: 4 * time.Second,
				Logger:         slog.New(slog.NewTextHandler(os.Stderr, nil)),
			})
		},
	}
}
