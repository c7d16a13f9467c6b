package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lockstep-streams/lockstep/internal/queryapi"
)

const (
	defaultPatience = 30 * time.Second
	// attemptTimeout is longer than a worker takes to give up, so it only ends the wait for one that is frozen.
	attemptTimeout = 10 * time.Second
)

// Config says how to reach a job. Only Workers is needed.
type Config struct {
	// Workers are the HTTP addresses of one or more workers, or of a load balancer before them, each as host:port
	// or as a URL. One is asked until it fails, and then the next.
	Workers []string
	// Token is the job's query token.
	Token string
	// Job, if it is set, makes a worker of any other job refuse.
	Job string
	// Patience is how long one key or one page is tried for, while workers fail or tasks move. The default is 30 s.
	Patience time.Duration
	// HTTP replaces [http.DefaultClient].
	HTTP *http.Client
}

type client struct {
	Config
	turn atomic.Uint32 // which of the workers to ask
}

func (c *client) ask(ctx context.Context, r queryapi.Request) (queryapi.Page, error) {
	if len(c.Workers) == 0 {
		return queryapi.Page{}, errors.New("query.Config names no workers")
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Patience, defaultPatience))
	defer cancel()
	r.Job = c.Job
	var last error
	pauses := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.6, RandomizationFactor: 0.2, MaxInterval: 500 * time.Millisecond}
	page, err := backoff.Retry(ctx, func() (queryapi.Page, error) {
		page, err := c.attempt(ctx, r)
		if refusal, ok := errors.AsType[*queryapi.Error](err); ok && refusal.Final() {
			return page, backoff.Permanent(err)
		} else if ctx.Err() == nil {
			last = err
		}
		return page, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil && last != nil {
		err = fmt.Errorf("%w, after: %w", err, last)
	}
	return page, err
}

func (c *client) attempt(ctx context.Context, r queryapi.Request) (queryapi.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	turn := c.turn.Load()
	base := strings.TrimSuffix(c.Workers[turn%uint32(len(c.Workers))], "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	page, err := queryapi.Post(ctx, cmp.Or(c.HTTP, http.DefaultClient), base, c.Token, r)
	if err != nil {
		c.turn.CompareAndSwap(turn, turn+1)
	}
	return page, err
}
