package repair

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// DiscardOptions say which dead letters are given up.
type DiscardOptions struct {
	Only Selection
	// DryRun changes nothing.
	DryRun bool
	// Chosen hears of each letter before it is discarded.
	Chosen func(*DeadLetter)
}

// Discard marks waiting letters so that no redrive sends them, and returns for how many that has committed. They stay
// in their topic. The job may be running.
func (j *Job) Discard(ctx context.Context, opts DiscardOptions) (discarded int, err error) {
	s := &settler{only: opts.Only, fate: Discarded}
	s.prepare = func(_ context.Context, d *DeadLetter) (*kgo.Record, bool, error) {
		opts.Chosen(d)
		return nil, true, nil
	}
	if s.mailbox, err = j.openMailbox(ctx); err != nil {
		return 0, err
	}
	if err := s.checkIDs(ctx); err != nil {
		return 0, err
	}
	found := false
	err = s.eachOfAll(ctx, s.only, false, func(d *DeadLetter) error {
		found = true
		if opts.DryRun {
			opts.Chosen(d)
		}
		return nil
	})
	if err != nil || !found || opts.DryRun {
		return 0, err
	}
	if err := s.provideNotes(ctx); err != nil {
		return 0, err
	}
	return s.run(ctx)
}
