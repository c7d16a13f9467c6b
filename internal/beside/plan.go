package beside

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// returnPatience is how long a function that ignores its context is waited for.
const returnPatience = 5 * time.Second

// Printer prints a plan. It changes nothing, and fails if what it describes would be refused.
type Printer func(ctx context.Context, out io.Writer) error

var expected atomic.Bool

// ExpectPlans is for the init function of a package that calls [OfferPlan]. In a program without one, --plan calls nothing.
func ExpectPlans() { expected.Store(true) }

type offers struct {
	mu       sync.Mutex
	printers []Printer
	creators []creator
}

type offersKey struct{}

// OfferPlan reports whether Main is only asking. The caller must then return nil at once. Under --plan, plan is called later.
func OfferPlan(ctx context.Context, plan Printer) bool {
	o, planning := ctx.Value(offersKey{}).(*offers)
	if planning {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.printers = append(o.printers, plan)
	}
	return planning
}

// PrintPlans prints the plans that run offers.
func PrintPlans(ctx context.Context, out io.Writer, run func(context.Context) error) error {
	if !expected.Load() {
		return nil
	}
	printers, _, err := ask(ctx, run)
	if err != nil {
		return err
	}
	var refusals []error
	for _, plan := range printers {
		refusals = append(refusals, plan(ctx, out))
	}
	return errors.Join(refusals...)
}

// ask calls run with a context that has ended, and returns what it offers.
func ask(ctx context.Context, run func(context.Context) error) (printers []Printer, creators []creator, err error) {
	var o offers
	ended, end := context.WithCancel(context.WithValue(ctx, offersKey{}, &o))
	end()
	returned := make(chan error, 1)
	go func() { returned <- run(ended) }()
	select {
	case err := <-returned:
		if err != nil && !errors.Is(err, context.Canceled) {
			return nil, nil, err
		}
	case <-time.After(returnPatience):
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.printers), slices.Clone(o.creators), nil
}
