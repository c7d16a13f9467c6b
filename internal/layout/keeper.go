package layout

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/fetch"
	"github.com/lockstep-streams/lockstep/internal/loop"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/txn"
)

const (
	// lookEvery is how often the job's topics are looked up again.
	lookEvery = 3 * time.Second
	// SecondLookAfter is how long a finding about topics must hold before it stops the job.
	SecondLookAfter = 500 * time.Millisecond
)

// Config is what a [Keeper] works with.
type Config struct {
	Job     Job
	Group   *txn.Group
	Fetcher *fetch.Fetcher
	// SkipsHistory says that a new job does not begin at the start of its inputs.
	SkipsHistory bool
	Log          *slog.Logger
	Trouble      *failure.Log
}

// Keeper keeps the job's own topics as they should be, and the layout up to date.
type Keeper struct {
	Catalog *Catalog

	config  Config
	client  *kgo.Client
	current atomic.Pointer[Layout]
}

// NewKeeper checks the job's topics, and creates those that are its own.
func NewKeeper(ctx context.Context, config Config) (*Keeper, error) {
	k := &Keeper{config: config, client: config.Group.Client}
	describe := func(ctx context.Context, name string) (topics.Listing, error) {
		return topics.Describe(ctx, k.client, name)
	}
	k.Catalog = newCatalog(describe, k.TopicReplaced)
	return k, k.resolve(ctx)
}

// Current returns the latest layout.
func (k *Keeper) Current() *Layout { return k.current.Load() }

// TopicReplaced is the refusal for any of the job's topics that is no longer the one that it was.
func (k *Keeper) TopicReplaced(name string) error { return k.Current().topicReplaced(name) }

// resolve creates and grows internal topics until they are as they should be, and publishes the layout.
func (k *Keeper) resolve(ctx context.Context) error {
	l, err := failure.RetryUntilFatal(ctx, k.config.Trouble.Setbacks("cannot check the job's topics; retrying"), func() (*Layout, error) {
		l, err := k.config.Job.Survey(ctx, k.client)
		if err != nil {
			return nil, err
		}
		if old := k.Current(); old != nil && old.Job.Generation.Number != l.Job.Generation.Number {
			return nil, errMoved
		}
		if err := k.checkRekeyRules(ctx, l); err != nil {
			return nil, err
		}
		return l, k.provide(ctx, l)
	})
	if err != nil {
		return err
	}
	for _, s := range l.Stages {
		s.Keys = l.NewKeyCheck(s, k.config)
	}
	if old := k.Current(); old != nil {
		l.Version = old.Version + 1
		l.keepUnchangedStages(old)
	}
	k.Catalog.learn(l.Topics)
	k.current.Store(l)
	return nil
}

var errTopicsPending = errors.New("the job's internal topics are being created")

// provide fails with errTopicsPending if it had to change anything, so that the caller looks again.
func (k *Keeper) provide(ctx context.Context, l *Layout) (pending error) {
	for _, spec := range l.Internal {
		var err error
		switch have, exists := l.Topics[spec.Name]; {
		case !exists:
			err = k.create(ctx, spec)
		case have.Partitions < spec.Partitions:
			err = spec.Grow(ctx, k.client)
		default:
			continue
		}
		if err != nil {
			return err
		}
		pending = errTopicsPending
	}
	return pending
}

func (k *Keeper) create(ctx context.Context, spec topics.Spec) error {
	forgone, err := spec.Create(ctx, k.client)
	for _, setting := range forgone {
		k.config.Log.Info("created a topic without a setting that the cluster refuses", "topic", spec.Name, "setting", setting)
	}
	return err
}

// Watch runs until ctx ends, or fails if one of the job's topics is deleted or re-created. It calls onGrowth when it
// has published a layout with more partitions, or with more topics for a pattern.
func (k *Keeper) Watch(ctx context.Context, onGrowth func()) error {
	var lastRefusal error
	var patterns patternWatch
	for pause := lookEvery; loop.Sleep(ctx, pause); {
		old, known := k.Current(), k.Catalog.known()
		now, err := topics.List(ctx, k.client, slices.AppendSeq(old.Job.topicNames(), maps.Keys(known))...)
		if failure.IsFatal(err) {
			return err
		} else if err != nil {
			continue
		}
		refusal := old.checkSameTopics(known, now)
		if refusal != nil && lastRefusal != nil {
			return refusal
		}
		lastRefusal, pause = refusal, lookEvery
		if refusal != nil {
			pause = 2 * SecondLookAfter
			continue
		}
		k.Catalog.learn(now.Topics)
		matched, err := patterns.findsNew(ctx, k.client, k.config.Job, old)
		if matched || old.hasGrown(now) || failure.IsFatal(err) {
			if err := k.resolve(ctx); err != nil {
				return err
			}
			onGrowth()
		}
	}
	return nil
}
