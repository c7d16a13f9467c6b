package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/lockstep-streams/lockstep/internal/beside"
	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/internal/worker"
	"github.com/lockstep-streams/lockstep/processor"
)

func init() { beside.ExpectPlans() }

// Sink is a topic and where its records go, as values of type T.
type Sink[T any] struct {
	// Name is the sink's as a job: the prefix of its topics, and what commands call it.
	Name string
	// Group is its Kafka group, if that is not Name.
	Group string
	Topic string
	// NewConverter is called for each takeover, so that a converter may reuse a buffer.
	NewConverter func() Converter[T]
	// Open makes the destination. It must not contact it.
	Open func(Env) (Destination[T], error)
}

// Env is what a destination is opened with.
type Env struct {
	Config worker.Config // with its defaults
	Log    *slog.Logger
	// Dir is a local directory of this worker's own, or empty if there is none.
	Dir string
}

// Destination has either a Database or a Store. An error from either is retried, unless it is marked [failure.Fatal].
type Destination[T any] struct {
	Database *Database[T]
	Store    *Store[T]
	// Prepare, if set, runs before the worker joins its group.
	Prepare func(context.Context) error
	// Describe, if set, gives the destination's lines in --plan. It changes nothing.
	Describe func(context.Context) ([]string, error)
	Close    func()
}

// Name returns the name that was given, or else JOB.KIND.TOPIC. One that would be too long ends in a hash.
func Name(given, job, kind, topic string) string {
	if given != "" || job == "" {
		return given
	}
	name := job + "." + kind + "." + topic
	if len(name) > names.MaxLength {
		suffix := fmt.Sprintf(".%.6x", sha256.Sum256([]byte(name)))
		name = name[:names.MaxLength-len(suffix)] + suffix
	}
	return name
}

// Run runs one worker until ctx ends or, under UntilEnd, all workers have landed what the topic held at their start.
func (s Sink[T]) Run(ctx context.Context, given processor.Config) error {
	config, err := s.complete(given)
	if err == nil && beside.OfferPlan(ctx, func(ctx context.Context, out io.Writer) error { return s.explain(s.printPlan(ctx, out, config)) }) {
		return nil
	}
	if err == nil {
		err = s.run(ctx, config)
	}
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return s.explain(err)
}

func (s Sink[T]) complete(given processor.Config) (worker.Config, error) {
	config := worker.Config(given)
	config.Job = s.Name
	if err := names.Check("sink", s.Name); err != nil {
		return config, err
	}
	return config.Complete()
}

func (s Sink[T]) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sink %s: %w", cmp.Or(s.Name, "of topic "+s.Topic), conn.Explain(err))
}

func (s Sink[T]) run(ctx context.Context, config worker.Config) error {
	self := beside.Identity(config.StateDir, s.Name, config.InstanceID)
	defer self.Release()
	w := newWorker(config, cmp.Or(s.Group, s.Name), s.Topic, self.Instance)
	defer w.host.Stop(nil)
	metrics, stopObserving, err := w.host.Observe(ctx)
	if err != nil {
		return err
	}
	defer stopObserving()
	w.metrics = metrics
	destination, err := s.Open(Env{Config: config, Log: w.log, Dir: self.Dir})
	if err != nil {
		return err
	}
	if destination.Close != nil {
		defer destination.Close()
	}
	disconnect, err := w.connect()
	if err != nil {
		return err
	}
	defer disconnect()
	if destination.Prepare != nil {
		if err := w.persist(ctx, destination.Prepare); err != nil {
			return err
		}
	}
	if err := w.persist(ctx, w.findTopics); err != nil {
		return err
	}
	if destination.Store != nil {
		return w.serve(ctx, func(ctx context.Context, t *task) error { return stage(ctx, t, destination.Store, s.NewConverter()) })
	}
	slots := newSlots[T](destination.Database.Writers)
	return w.serve(ctx, func(ctx context.Context, t *task) error {
		return write(ctx, t, destination.Database, s.NewConverter(), slots)
	})
}

// Stop marks an error that no retry can mend.
func Stop(err error) error { return failure.Mark(failure.Fatal, err) }
