package status

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/sync/errgroup"
)

// KeysPath is where a worker serves the job's [HotKeys] and, with the parameter own, only those of its own tasks.
// It answers only those whose queries it would answer.
const KeysPath = "/status/keys"

// HotKeys are the keys that have the most records in their tasks.
type HotKeys struct {
	Keys []HotKey `json:"keys"` // the one with the most records a second first
	// Withheld is set if some worker would not show its keys without the query token, or with the one that it was given.
	Withheld bool `json:"withheld,omitempty"`
}

// HotKey is one key in one task. Its figures are estimates for about the last ten seconds.
type HotKey struct {
	Stage     string  `json:"stage"`
	Partition int32   `json:"partition"`
	Key       string  `json:"key"`
	Share     float64 `json:"share"` // of the task's records
	PerSecond float64 `json:"per_second"`
}

// GatherKeys asks each worker for its own keys. One that does not answer has none.
func GatherKeys(ctx context.Context, client *http.Client, job, token string, workers []JobWorker) HotKeys {
	answers := make([]HotKeys, len(workers))
	var asking errgroup.Group
	asking.SetLimit(atOnce)
	for i, w := range workers {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, Patience)
			defer cancel()
			answers[i] = askKeys(ctx, client, w.Address, token, url.Values{"job": {job}, "own": {""}})
			return nil
		})
	}
	_ = asking.Wait()
	return JoinKeys(answers...)
}

// FetchKeys asks the worker at an address for the keys of the whole job.
func FetchKeys(ctx context.Context, client *http.Client, address, job, token string) HotKeys {
	return JoinKeys(askKeys(ctx, client, address, token, url.Values{"job": {job}}))
}

func askKeys(ctx context.Context, client *http.Client, address, token string, query url.Values) (hot HotKeys) {
	target := url.URL{Scheme: "http", Host: address, Path: KeysPath, RawQuery: query.Encode()}
	if err := get(ctx, client, target, token, maxAccountBytes, &hot); err != nil {
		code, _ := errors.AsType[statusError](err)
		return HotKeys{Withheld: code == http.StatusUnauthorized || code == http.StatusForbidden}
	}
	return hot
}

// JoinKeys puts several workers' keys together.
func JoinKeys(parts ...HotKeys) HotKeys {
	all := HotKeys{Keys: []HotKey{}}
	for _, part := range parts {
		all.Keys, all.Withheld = append(all.Keys, part.Keys...), all.Withheld || part.Withheld
	}
	slices.SortStableFunc(all.Keys, func(a, b HotKey) int { return cmp.Compare(b.PerSecond, a.PerSecond) })
	return all
}
