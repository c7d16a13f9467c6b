// Warehouse drops payments that were sent twice, and lands the rest in a PostgreSQL table, exactly once.
package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/postgres"
)

// Payment is the input and the output. Its key is the account.
type Payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
	Note  string `json:"note,omitempty"`
}

var (
	input    = flag.String("input", "payments", "the `topic` of payments")
	output   = flag.String("output", "distinct-payments", "the `topic` between the job and the database")
	database = flag.String("database", "", "the database's `URL`; give its password in PGPASSWORD or PGPASSFILE")
)

func payments(topic string) *processor.Topic[string, Payment] {
	return processor.NewTopic(topic, codec.String, codec.JSON[Payment]())
}

func warehouse() *processor.Job {
	job := processor.NewJob("warehouse")
	valid := processor.FlatMap(processor.From(job, payments(*input)), validate)
	id := func(r processor.Record[string, Payment]) string { return r.Value.ID }
	processor.Distinct(valid, "seen", 24*time.Hour, id).To(payments(*output))
	return job
}

func validate(_ context.Context, _ *processor.Tx, r processor.Record[string, Payment]) ([]Payment, error) {
	if r.NullKey || r.Value.ID == "" {
		return nil, errors.New("a payment needs an account as its key, and an id")
	}
	return []Payment{r.Value}, nil
}

// The table has no unique key, and needs none.
const createTable = `CREATE TABLE IF NOT EXISTS payments (id text NOT NULL, account text NOT NULL, cents bigint NOT NULL, note text NOT NULL)`

func insert(r processor.Record[string, Payment]) ([]postgres.Statement, error) {
	if r.Tombstone {
		return nil, errors.New("a payment needs a value")
	}
	row := postgres.Row{"id": r.Value.ID, "account": r.Key, "cents": r.Value.Cents, "note": r.Value.Note}
	return []postgres.Statement{postgres.Insert("payments", row)}, nil
}

// land builds the sink only when it runs, which is after the flags are parsed.
func land(ctx context.Context, config processor.Config) error {
	return postgres.Sink(postgres.Options{URL: *database, Setup: createTable}, payments(*output), insert)(ctx, config)
}

func main() { processor.Main(warehouse, land) }
