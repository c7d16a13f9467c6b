// Archive writes the ledger's payments to Parquet files, in a folder or on S3, exactly once.
package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/parquet"
)

// Payment is the input. Its key is the account.
type Payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// Row gives the files their columns.
type Row struct {
	Account string
	ID      string
	Cents   int64
}

var (
	input  = flag.String("input", "payments", "the `topic` of payments")
	to     = flag.String("to", "", "the `URL` of the files: file:///PATH or s3://BUCKET/PREFIX")
	maxAge = flag.Duration("max-age", 10*time.Second, "how long payments are collected for one file")
)

func rows(r processor.Record[string, Payment]) ([]Row, error) {
	if r.NullKey || r.Tombstone {
		return nil, errors.New("a payment needs an account as its key, and a value")
	}
	return []Row{{Account: r.Key, ID: r.Value.ID, Cents: r.Value.Cents}}, nil
}

// archive builds the sink only when it runs, which is after the flags are parsed.
func archive(ctx context.Context, config processor.Config) error {
	if *to == "" {
		return errors.New("say where the files go, as in --to file:///data/payments")
	}
	payments := processor.NewTopic(*input, codec.String, codec.JSON[Payment]())
	return parquet.Sink(parquet.Options[Row]{URL: *to, MaxAge: *maxAge}, payments, rows)(ctx, config)
}

func main() { processor.Main(processor.Named("archive"), archive) }
