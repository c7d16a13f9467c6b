package cookbook

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type Scored struct {
	Payment
	Risk float64 `json:"risk"`
}

var scored = processor.NewTopic("scored", codec.String, codec.JSON[Scored]())

func enrich(score func(context.Context, Payment) (float64, error)) *processor.Job {
	job := processor.NewJob("enrich")
	processor.MapAsync(processor.From(job, payments), "score", processor.Calls{InFlight: 64, Timeout: 2 * time.Second},
		func(ctx context.Context, r processor.Record[string, Payment]) (Scored, error) {
			risk, err := score(ctx, r.Value)
			if err != nil {
				return Scored{}, processor.Retry(err)
			}
			return Scored{r.Value, risk}, nil
		}).To(scored)
	return job
}

func TestEnrich(t *testing.T) {
	d := processortest.New(t, enrich(func(ctx context.Context, _ Payment) (float64, error) {
		if processor.Try(ctx) < 3 {
			return 0, errors.New("busy")
		}
		return 0.5, nil
	}), processortest.Options{})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	expect(t, processortest.Values(d, scored), "[]")
	d.Advance(time.Second)
	expect(t, processortest.Values(d, scored), "[{{p-1 100} 0.5}]")
}
