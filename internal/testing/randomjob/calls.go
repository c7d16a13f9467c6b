package randomjob

import (
	"context"
	"errors"

	"github.com/lockstep-streams/lockstep/internal/testing/reference"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

// fewInFlight makes calls queue, even for a short input.
var fewInFlight = processor.Calls{InFlight: 3}

// call is the service behind both forms.
func call(ctx context.Context, s reference.Step, value string) (string, error) {
	if processor.Try(ctx) == 1 && s.FailsAtFirst(value) {
		return "", processor.Retry(errors.New("not now"))
	}
	result, ok := s.Mapped(value)
	if !ok {
		return "", processor.Reject(errors.New("not this one"))
	}
	return result, nil
}

func async(s reference.Step, in *texts) *texts {
	if s.Size == 0 {
		return processor.MapAsync(in, s.Name, fewInFlight, func(ctx context.Context, r record) (string, error) { return call(ctx, s, text(r.Value)) })
	}
	return processor.MapAsyncBatch(in, s.Name, fewInFlight, processor.Batch{Size: int(s.Size)}, func(ctx context.Context, records []record) ([]string, error) {
		results := make([]string, len(records))
		for i, r := range records {
			var err error
			if results[i], err = call(ctx, s, text(r.Value)); err != nil {
				return nil, err
			}
		}
		return results, nil
	})
}

func effect(s reference.Step, stage processor.Stage, emit emitter) handler {
	type request = processor.Request[string, string]
	next := counter(reference.Step{Name: s.Name + "-numbers"}, stage)
	do := func(ctx context.Context, r request) (string, error) { return call(ctx, s, r.Value) }
	done := func(_ context.Context, tx *processor.Tx, r request, result string, err error) error {
		outcome := reference.Outcome(r.Value, result, err == nil)
		if s.By == reference.ByKey {
			outcome = reference.Numbered(outcome, next(tx, r.Key))
		}
		emit(tx, r.Key, outcome)
		return nil
	}
	requests := processor.NewEffect(stage, s.Name, codec.String, codec.String, fewInFlight, do, done).Backlog(int(s.Size)).RoutedBy(recordKey)
	return func(tx *processor.Tx, r record) {
		requests.Request(tx, r.Key, reference.At(text(r.Value), millisOf(r.Timestamp)))
	}
}
