// Package beside serves what runs beside a job, such as a sink or a source: it gives each an identity, and lets --plan
// reach it.
//
// Those are plain functions, which a program may wrap in its own, so Main cannot tell them from any other. It calls
// each with a context that has ended, under which a function that knows nothing of plans returns at once.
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
}

type offersKey struct{}

// OfferPlan reports whether ctx is that of --plan. The caller must then return nil at once, and plan is called later.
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
	var o offers
	ended, end := context.WithCancel(context.WithValue(ctx, offersKey{}, &o))
	end()
	returned := make(chan error, 1)
	go func() { returned <- run(ended) }()
	select {
	case err := <-returned:
		if err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
	case <-time.After(returnPatience):
	}
	o.mu.Lock()
	printers := slices.Clone(o.printers)
	o.mu.Unlock()
	var refusals []error
	for _, plan := range printers {
		refusals = append(refusals, plan(ctx, out))
	}
	return errors.Join(refusals...)
}
