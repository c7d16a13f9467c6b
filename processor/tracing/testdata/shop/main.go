// Command shop is a job that sends its spans to Jaeger: a slow read, a re-key, an effect and an output.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/jaeger"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/tracing"
)

type (
	order   = processor.Record[string, string]
	request = processor.Request[string, string]
)

var (
	input     = flag.String("input", "", "the topic of orders")
	output    = flag.String("output", "", "the topic of receipts")
	collector = flag.String("collector", "", "the URL to send spans to")
	sendEvery = flag.Duration("send-every", time.Hour, "how often spans are sent")
	hang      = flag.Bool("hang", false, "never finish an effect")
)

func main() { processor.Main(build) }

func build() *processor.Job {
	exporter, err := jaeger.New(jaeger.WithCollectorEndpoint(jaeger.WithEndpoint(*collector)))
	if err != nil {
		log.Fatal(err)
	}
	job := processor.NewJob("shop")
	tracing.Enable(job, sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter, sdktrace.WithBatchTimeout(*sendEvery)),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"))),
	))

	receipts := processor.NewTopic(*output, codec.String, codec.String)
	orders := processor.From(job, processor.NewTopic(*input, codec.String, codec.String))
	priced := processor.MapAsync(orders, "price", processor.Calls{}, func(_ context.Context, r order) (string, error) { return r.Value, nil })
	byCard := processor.Rekey(priced, "cards", codec.String, codec.String, func(r order) string { return r.Value })
	charge := processor.NewEffect(byCard.Stage(), "charge", codec.String, codec.String, processor.Calls{},
		func(ctx context.Context, r request) (string, error) {
			if *hang {
				<-ctx.Done()
			}
			return r.ID, ctx.Err()
		},
		func(_ context.Context, tx *processor.Tx, r request, id string, err error) error {
			receipts.Emit(tx, r.Key, id)
			return err
		})
	byCard.Handle(func(_ context.Context, tx *processor.Tx, r order) error {
		charge.Request(tx, r.Key, r.Value)
		return nil
	})
	return job
}
