// Capture follows the table orders into a topic, for the scenario changes.
package main

import (
	"context"
	"flag"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

var (
	database = flag.String("database", "", "the database's `URL`")
	output   = flag.String("output", "", "the `topic` for the changes")
)

func main() {
	processor.Main(processor.Named("capture"), func(ctx context.Context, config processor.Config) error {
		return postgres.Source(postgres.Options{URL: *database}, postgres.NewTable[int64, postgres.Row]("orders", *output))(ctx, config)
	})
}
