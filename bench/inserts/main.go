// Inserts lands each payment as a row of the PostgreSQL table payments, which must exist.
package main

import (
	"context"
	"flag"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/postgres"
)

type payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

var (
	input    = flag.String("input", "payments", "the `topic` of payments")
	database = flag.String("database", "", "the database's `URL`")
)

func insert(r processor.Record[string, payment]) ([]postgres.Statement, error) {
	return []postgres.Statement{postgres.Insert("payments", postgres.Row{"account": r.Key, "id": r.Value.ID, "cents": r.Value.Cents})}, nil
}

func land(ctx context.Context, config processor.Config) error {
	payments := processor.NewTopic(*input, codec.String, codec.JSON[payment]())
	return postgres.Sink(postgres.Options{URL: *database}, payments, insert)(ctx, config)
}

func main() { processor.Main(processor.Named("inserts"), land) }
