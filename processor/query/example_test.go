package query_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/query"
)

// The job declares the table as processor.NewTable(job, "spent", codec.String, codec.Int64).Expose().
func Example() {
	ctx := context.Background()
	spent := query.NewTable(query.Config{Workers: []string{"localhost:8080"}}, "spent", codec.String, codec.Int64)

	cents, found, err := spent.Get(ctx, "alice")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cents, found)

	for entry, err := range spent.Stale().Range(ctx, "a", "n") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Key, entry.Value)
	}
}
