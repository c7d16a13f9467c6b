package debezium_test

import (
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/testing/exampletest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/debezium"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

func ExampleView() {
	type client struct {
		Country string `json:"country"`
	}
	job := processor.NewJob("clients")
	rows := processor.NewTopic("clients", codec.Int64, codec.JSON[client]())
	debezium.View(job, "clients", debezium.Topic[int64, client]("shop.public.clients")).To(rows)

	t := new(exampletest.T)
	defer t.End()
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	events := processor.NewTopic("shop.public.clients", codec.String, codec.String)
	processortest.Send(d, events, `{"id":7}`, `{"op":"c","after":{"id":7,"country":"DE"}}`)
	processortest.Send(d, events, `{"id":7}`, `{"op":"d","before":{"id":7}}`)
	for _, r := range processortest.Read(d, rows) {
		fmt.Println(r.Key, r.Value, r.Tombstone)
	}
	// Output:
	// 7 {DE} false
	// 7 {} true
}
