// Lake follows two PostgreSQL tables, joins them, and writes the history of the result as Parquet files.
// It needs the topic sales, and the URLs DATABASE and LAKE in its environment.
//
//	CREATE TABLE customers (id bigint PRIMARY KEY, country text NOT NULL);
//	CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, cents bigint NOT NULL);
//
// DuckDB gives the join as it is now:
//
//	SELECT id, country, cents FROM 'LAKE/**/*.parquet' QUALIFY version = max(version) OVER (PARTITION BY id) AND NOT deleted;
package main

import (
	"os"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/parquet"
	"github.com/lockstep-streams/lockstep/source/postgres"
)

type customer struct{ Country string }

type order struct {
	Customer *string
	Cents    int64
}

type sale struct {
	Country string
	Cents   int64
}

type row struct { // of the lake: one for each change of a sale
	ID      string
	Version int64
	Deleted bool
	sale
}

var (
	customers = postgres.NewTable[string, customer]("customers", "customer-changes")
	orders    = postgres.NewTable[string, order]("orders", "order-changes")
	sales     = processor.NewTopic("sales", codec.String, codec.JSON[sale]())
)

func join() *processor.Job {
	job := processor.NewJob("lake")
	processor.JoinByForeignKey(orders.View(job, "orders"), customers.View(job, "customers"), "sales", processor.Inner,
		func(_ string, o order) *string { return o.Customer },
		codec.JSON[sale](), func(p processor.Pair[order, customer]) sale { return sale{p.Right.Country, p.Left.Cents} },
	).To(sales)
	return job
}

func main() {
	processor.Main(join,
		postgres.Source(postgres.Options{URL: os.Getenv("DATABASE")}, customers, orders),
		parquet.Sink(parquet.Options[row]{URL: os.Getenv("LAKE"), ByDate: true}, sales, func(r processor.Record[string, sale]) ([]row, error) {
			return []row{{r.Key, r.Offset, r.Tombstone, r.Value}}, nil
		}))
}
