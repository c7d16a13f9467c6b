package cookbook

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

var (
	outcomes    = processor.NewTopic("outcomes", codec.String, codec.String)
	errDeclined = errors.New("declined")
)

func chargeOnce(charge func(ctx context.Context, idempotencyKey string, cents int64) error) *processor.Job {
	job := processor.NewJob("charge")
	effect := processor.NewEffect(job, "charge", codec.String, codec.JSON[Payment](), processor.Calls{},
		func(ctx context.Context, r processor.Request[string, Payment]) (string, error) {
			switch err := charge(ctx, r.ID, r.Value.Cents); {
			case errors.Is(err, errDeclined):
				return "declined", nil
			case err != nil:
				return "", processor.Retry(err) // It may have gone through, so ask again, with the same id.
			}
			return "paid", nil
		},
		func(_ context.Context, tx *processor.Tx, r processor.Request[string, Payment], outcome string, err error) error {
			outcomes.Emit(tx, r.Key, r.Value.ID+" "+outcome)
			return err
		})
	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, Payment]) error {
		effect.Request(tx, r.Key, r.Value)
		return nil
	})
	return job
}

func TestChargeOnce(t *testing.T) {
	charged := map[string]int64{}
	d := processortest.New(t, chargeOnce(func(_ context.Context, key string, cents int64) error {
		if cents > 1000 {
			return errDeclined
		}
		if _, repeated := charged[key]; repeated {
			return nil
		}
		charged[key] = cents
		return errors.New("the answer was lost")
	}), processortest.Options{Seed: 1})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	processortest.Send(d, payments, "ann", Payment{"p-2", 5000})
	d.Crash()
	d.End()
	expect(t, processortest.Values(d, outcomes), "[p-1 paid p-2 declined]")
	expect(t, slices.Collect(maps.Values(charged)), "[100]")
}
