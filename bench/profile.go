package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
)

// startProfile starts to profile the worker if --profile asks for that. The returned function ends it and writes the file.
func (f *fleet) startProfile(ctx context.Context, w *worker) (finish func()) {
	if f.profile == "" || w.http == "" {
		return func() {}
	}
	var enough atomic.Bool
	done := make(chan error, 1)
	go func() {
		err := await(ctx, "the worker to listen", f.patience, func() (int, bool) {
			_, err := w.get(ctx, "/metrics")
			return 0, err == nil
		})
		if err == nil {
			err = w.profileUntil(ctx, &enough, strings.ReplaceAll(f.profile, "*", f.scenario.name))
		}
		done <- err
	}()
	return sync.OnceFunc(func() {
		enough.Store(true)
		if err := <-done; err != nil {
			log.Print("--profile: ", err)
		}
	})
}

// profileUntil merges short profiles, since a request for one must say how long it lasts.
func (w *worker) profileUntil(ctx context.Context, enough *atomic.Bool, file string) error {
	var parts []string
	for len(parts) == 0 || !enough.Load() {
		content, err := w.get(ctx, "/debug/pprof/profile?seconds=2")
		if err != nil {
			return err
		}
		part := fmt.Sprint(w.stateDir, ".profile-", len(parts))
		if err := os.WriteFile(part, content, 0o644); err != nil {
			return err
		}
		parts = append(parts, part)
	}
	_, err := capture(exec.CommandContext(ctx, "go", append([]string{"tool", "pprof", "-proto", "-output", file}, parts...)...))
	return err
}
