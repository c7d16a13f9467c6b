package parquet_test

import (
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/sink/parquet"
)

type Sale struct {
	Country string    `json:"country"`
	Price   string    `json:"price" parquet:"price,decimal(9,2)"`
	At      time.Time `json:"at"`
	Coupon  *string   `json:"coupon"`
}

var sales = processor.NewTopic("sales", codec.String, codec.JSON[Sale]())

func ExampleValues() {
	processor.Main(processor.Named("lake"), parquet.Values(parquet.Options[Sale]{URL: "s3://lake/sales", ByDate: true}, sales))
}

// A topic of changes becomes a history, in which a deletion is a row without a sale.
func ExampleSink() {
	type Change struct {
		Order  string
		Offset int64
		Sale   *Sale
	}
	changes := func(r processor.Record[string, Sale]) ([]Change, error) {
		if r.Tombstone {
			return []Change{{r.Key, r.Offset, nil}}, nil
		}
		return []Change{{r.Key, r.Offset, &r.Value}}, nil
	}
	processor.Main(processor.Named("history"), parquet.Sink(parquet.Options[Change]{URL: "file:///data/history"}, sales, changes))
}
