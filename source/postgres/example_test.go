package postgres_test

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

type Customer struct {
	Country string
	Bio     *string
}

// This program follows a table, and keeps a topic with the number of customers in each country.
func ExampleSource() {
	customers := postgres.NewTable[int64, Customer]("customers", "shop.customers")
	census := func() *processor.Job {
		job := processor.NewJob("census")
		countries := processor.GroupBy(customers.View(job, "customers"), "countries", codec.String, func(_ int64, c Customer) string { return c.Country })
		count := processor.Count(countries)
		totals := processor.Select(countries, codec.JSON[int64](), func(_ string, g processor.Group) int64 { return count.Of(g) })
		totals.To(processor.NewTopic("census", codec.String, codec.JSON[int64]()))
		return job
	}
	processor.Main(census, postgres.Source(postgres.Options{URL: "postgres://127.0.0.1/shop"}, customers))
}

func ExampleNewTable() {
	_, changes := postgres.NewTable[int64, Customer]("customers", "shop.customers").Topic().Codecs()
	change, err := changes.Decode([]byte(`{"v":1,"op":"update","lsn":"0/1A2B3C8","xid":741,"time":"2026-01-02T03:04:05.678Z",` +
		`"key":["id"],"row":{"id":7,"country":"AT"},"unchanged":["bio"]}`))
	fmt.Println(change.Op, change.Row.Country, change.Unchanged, err)
	// Output: update AT [bio] <nil>
}
