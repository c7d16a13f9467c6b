package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RedriveOptions say which dead letters are sent back, and how.
type RedriveOptions struct {
	Only Selection
	// ToInput sends each record to the topic that it came from, where all its readers see it, and not to its stage alone.
	ToInput bool
	// Mend, if set, gives another value to the one letter that Only must then name by its id. It may be called again.
	Mend Mend
	// DryRun changes nothing. It finds what would stop the redrive, short of the brokers' refusals.
	DryRun bool
	// Left hears of each letter that cannot be sent. A later run tries it again. For one that is chosen by its id
	// that is an error instead.
	Left func(d *DeadLetter, why string)
}

// Mend is given a letter, and returns the value and the headers to send in place of its own. The value is the user's
// alone, as [DeadLetter.Payload] is, and nil for a tombstone.
type Mend func(*DeadLetter) (value []byte, headers []kgo.RecordHeader, err error)

// redrive is one run.
type redrive struct {
	settler
	RedriveOptions
	router *router
}

// Redrive sends back the chosen dead letters that exist now and are waiting, and returns how many it committed.
// A record that fails again is a new letter, for a later run. The job may be running.
func (j *Job) Redrive(ctx context.Context, opts RedriveOptions) (sent int, err error) {
	if opts.Mend != nil && len(opts.Only.IDs) != 1 {
		return 0, errors.New("a mended value is for one letter: name it by its id")
	}
	r := &redrive{settler: settler{only: opts.Only, fate: Redriven, once: opts.Mend != nil}, RedriveOptions: opts}
	r.prepare = r.recordFor
	if r.mailbox, err = j.openMailbox(ctx); err != nil {
		return 0, err
	}
	if err := r.checkIDs(ctx); err != nil {
		return 0, err
	}
	// The stages are read second, so that each letter's commit record is among them.
	if r.router, err = j.newRouter(ctx, opts); err != nil {
		return 0, err
	}
	r.verify = r.router.checkStillCurrent
	largest, found, err := r.measure(ctx)
	switch {
	case err == nil && !found && opts.Mend != nil:
		return 0, fmt.Errorf("letter %s does not meet the other conditions", opts.Only.IDs[0])
	case err != nil || !found || opts.DryRun:
		return 0, err
	}
	if err := r.provide(ctx, largest); err != nil {
		return 0, err
	}
	return r.run(ctx)
}

// measure returns the size of each stage's largest record, and whether any letter is waiting.
func (r *redrive) measure(ctx context.Context) (largest map[string]int, found bool, err error) {
	largest = map[string]int{}
	err = r.eachOfAll(ctx, r.only, false, func(d *DeadLetter) error {
		found = true
		record, obstacle, err := r.router.route(ctx, d)
		if record != nil {
			largest[d.Letter.Stage] = max(largest[d.Letter.Stage], batchSize(record))
		} else if err == nil && len(r.only.IDs) > 0 {
			return notRedrivable(d, obstacle)
		}
		return err
	})
	return largest, found, err
}

// recordFor implements [settler.prepare].
func (r *redrive) recordFor(ctx context.Context, d *DeadLetter) (*kgo.Record, bool, error) {
	record, obstacle, err := r.router.route(ctx, d)
	if record != nil && batchSize(record) > r.limits[record.Topic] {
		record, obstacle = nil, fmt.Sprintf("it needs %d bytes: %v", batchSize(record), r.capped[record.Topic])
	}
	switch {
	case err != nil || record != nil:
	case len(r.only.IDs) > 0:
		err = notRedrivable(d, obstacle)
	default:
		r.Left(d, obstacle)
	}
	return record, record != nil, err
}

func notRedrivable(d *DeadLetter, obstacle string) error {
	return fmt.Errorf("letter %s is not redrivable: %s", d.ID, obstacle)
}
