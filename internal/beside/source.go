package beside

import (
	"context"
	"sync/atomic"
)

var sourcesExpected atomic.Bool

type creator struct {
	topics []string
	create func(context.Context) error
}

// ExpectSources is for the init function of a package that calls [OfferTopics]. It implies [ExpectPlans].
func ExpectSources() {
	ExpectPlans()
	sourcesExpected.Store(true)
}

// OfferTopics is for a source, before it calls [OfferPlan]. Main may call create before the job starts, since the job
// would refuse an input that does not exist.
func OfferTopics(ctx context.Context, topics []string, create func(context.Context) error) {
	if o, asked := ctx.Value(offersKey{}).(*offers); asked {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.creators = append(o.creators, creator{topics, create})
	}
}

// PrepareSources creates the topics of the sources that run would start, and reports whether there are any.
func PrepareSources(ctx context.Context, run func(context.Context) error) (found bool, err error) {
	if !sourcesExpected.Load() {
		return false, nil
	}
	_, creators, _ := ask(ctx, run) // A function that fails here will do so again when it runs.
	for _, c := range creators {
		if err := c.create(ctx); err != nil {
			return true, err
		}
	}
	return len(creators) > 0, nil
}

// SourceTopics names the topics that [PrepareSources] would see to.
func SourceTopics(ctx context.Context, run func(context.Context) error) (topics []string) {
	if !sourcesExpected.Load() {
		return nil
	}
	_, creators, _ := ask(ctx, run) // Printing its plan reports any failure.
	for _, c := range creators {
		topics = append(topics, c.topics...)
	}
	return topics
}
