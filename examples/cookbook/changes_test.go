package cookbook

import (
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/debezium"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type Order struct {
	Status string `json:"status"`
	Cents  int64  `json:"cents"`
}

var byStatus = processor.NewTopic("cents-by-status", codec.String, codec.JSON[int64]())

func orderBook() *processor.Job {
	job := processor.NewJob("order-book")
	orders := debezium.View(job, "orders", debezium.Topic[int64, Order]("shop.public.orders"))
	statuses := processor.GroupBy(orders, "statuses", codec.String, func(_ int64, o Order) string { return o.Status })
	cents := processor.Sum(statuses, func(o Order) int64 { return o.Cents })
	processor.Select(statuses, codec.JSON[int64](), func(_ string, g processor.Group) int64 { return cents.Of(g) }).To(byStatus)
	return job
}

func TestOrderBook(t *testing.T) {
	d := processortest.New(t, orderBook(), processortest.Options{Seed: 1})
	raw := processor.NewTopic("shop.public.orders", codec.String, codec.String)
	processortest.Send(d, raw, `{"id":1}`, `{"op":"c","before":null,"after":{"id":1,"status":"open","cents":100},"source":{"ts_ms":1}}`)
	processortest.Send(d, raw, `{"id":2}`, `{"op":"c","before":null,"after":{"id":2,"status":"open","cents":200},"source":{"ts_ms":2}}`)
	processortest.Send(d, raw, `{"id":1}`, `{"op":"u","before":null,"after":{"id":1,"status":"paid","cents":100},"source":{"ts_ms":3}}`)
	expect(t, processortest.Contents(d, "statuses", codec.String, codec.JSON[int64]()), "map[open:200 paid:100]")
}
