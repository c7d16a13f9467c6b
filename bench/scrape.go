package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

func (w *worker) get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+w.http+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

var commitsMetric = regexp.MustCompile(`(?m)^lockstep_commits_total\{.*outcome="(\w+)".*\} (\S+)$`)

// commits counts a Lockstep worker's transactions: all of them, and those that were aborted or whose outcome is unknown.
func (w *worker) commits(ctx context.Context) (all, aborts float64, err error) {
	page, err := w.get(ctx, "/metrics")
	if err != nil {
		return 0, 0, err
	}
	samples := commitsMetric.FindAllStringSubmatch(string(page), -1)
	if len(samples) != 3 {
		return 0, 0, fmt.Errorf("/metrics has %d outcomes of lockstep_commits_total, not 3", len(samples))
	}
	for _, sample := range samples {
		count, err := strconv.ParseFloat(sample[2], 64)
		if err != nil {
			return 0, 0, err
		}
		if all += count; sample[1] != "committed" {
			aborts += count
		}
	}
	return all, aborts, nil
}

// scrape reads the worker's metrics, status and page once a second, until the returned function is called.
func (w *worker) scrape(ctx context.Context) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			for _, path := range []string{"/metrics", "/status", "/"} {
				if _, err := w.get(ctx, path); err != nil && ctx.Err() == nil {
					done <- err
					return
				}
			}
			_ = sleep(ctx, time.Second)
		}
	}()
	return func() error {
		cancel()
		return <-done
	}
}
