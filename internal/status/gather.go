package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/coordinator"
)

const (
	// Patience is how long a worker is given to answer.
	Patience = 2 * time.Second
	// maxAccountBytes is the most that is read of one worker's account.
	maxAccountBytes = 8 << 20
	// atOnce is how many workers are asked at a time.
	atOnce = 32
)

// Member is a member of a job's group.
type Member struct {
	Instance string `json:"instance"`
	Address  string `json:"address"` // of its HTTP port; empty if it has none
}

// ErrRound means that the brokers will not say who the members are until the group's round has ended.
var ErrRound = coordinator.ErrRound

// Members asks the brokers for a job's workers.
func Members(ctx context.Context, client *kgo.Client, job string) (members []Member, err error) {
	described, err := coordinator.Describe(ctx, client, job)
	if errors.Is(err, coordinator.ErrFormat) {
		return nil, fmt.Errorf("group %q is not a Lockstep job of this version: %w", job, err)
	}
	if err != nil {
		return nil, err
	}
	for _, m := range described {
		members = append(members, Member{m.Instance, m.Address})
	}
	return members, nil
}

// Gather asks each member for its account, with or without its history.
func Gather(ctx context.Context, client *http.Client, job string, members []Member, history bool) (workers []Worker, unreachable []Unreachable) {
	accounts, errs := make([]Worker, len(members)), make([]error, len(members))
	var asking errgroup.Group
	asking.SetLimit(atOnce)
	for i, m := range members {
		asking.Go(func() error {
			accounts[i], errs[i] = ask(ctx, client, job, m, history)
			return nil
		})
	}
	_ = asking.Wait()
	for i, err := range errs {
		if err != nil {
			unreachable = append(unreachable, Unreachable{members[i], err.Error()})
		} else {
			workers = append(workers, accounts[i])
		}
	}
	return workers, unreachable
}

func ask(ctx context.Context, client *http.Client, job string, m Member, history bool) (w Worker, err error) {
	if m.Address == "" {
		return w, errors.New("it runs with --http off")
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	target := url.URL{Scheme: "http", Host: m.Address, Path: "/status"}
	if history {
		target.RawQuery = "history"
	}
	switch err := get(ctx, client, target, "", maxAccountBytes, &w); {
	case err != nil:
		return w, err
	case w.Job != job || w.Instance != m.Instance:
		// On another host, the same loopback address is somebody else's.
		return w, errors.New("another worker answers at its address: check its --http and --advertise")
	}
	w.Address = m.Address
	return w, nil
}

// Fetch asks the worker at an address for the whole job.
func Fetch(ctx context.Context, client *http.Client, address string) (j Job, err error) {
	err = get(ctx, client, url.URL{Scheme: "http", Host: address, Path: "/status/job"}, "", 8*maxAccountBytes, &j)
	return j, err
}

// statusError is an answer other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprintf("it answered with status %d", int(e)) }

func get[T Worker | Job | HotKeys](ctx context.Context, client *http.Client, target url.URL, token string, limit int64, into *T) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok && failure.Timeout() {
		return errors.New("it did not answer in time")
	} else if ok {
		return failure.Err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return statusError(resp.StatusCode)
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, resp.Body, limit)).Decode(into); err != nil {
		return fmt.Errorf("its answer cannot be read: %w", err)
	}
	return nil
}

// NewClient returns an HTTP client for workers' ports. It follows no redirect, and uses no proxy.
func NewClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
