package operate

import (
	"context"
	"fmt"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/topics"
)

// Span returns a partition's log start and high watermark.
func (j *Job) Span(ctx context.Context, p fetch.Partition) (fetch.Span, error) {
	return failure.RetryBriefly(ctx, Patience, func() (fetch.Span, error) { return topics.ConfirmedSpan(ctx, j.Client, p) })
}

// Scan visits the committed records of a span. It waits for the outcome of an open transaction. It is safe for concurrent use.
func (j *Job) Scan(ctx context.Context, p fetch.Partition, span fetch.Span, visit func(*fetch.Record) (more bool, err error)) error {
	onWait := func(wait fetch.Wait) error {
		switch {
		case wait.For <= Patience:
			return nil
		case wait.Open:
			return fmt.Errorf("a transaction has kept %s open at offset %d for %v: see `lockstep transactions %s`", wait.Partition, wait.Offset, Patience, j.Name)
		}
		return fmt.Errorf("no records from %s for %v", wait.Partition, Patience)
	}
	return fetch.Scanner{Fetcher: j.fetcher, OnWait: onWait}.Scan(ctx, p, span, visit)
}
