package main

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/e2e"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
)

func TestStatusFindsTheWorkersAndPrintsTheirTextAsText(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Start(t)
	job, input, output := cluster.Name("shop"), cluster.Topic("orders", 1), cluster.Topic("sales", 1)
	invoke(t.Context(), nil, "status", job, "--brokers", cluster.Addr()).failedWith(t, "is running")

	cluster.Produce(input, kafkatest.Record("k", `{"retry":"down\u001b[2J\n\tnext"}`))
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for _, id := range []string{"first", "second"} {
		config := processor.Config{Brokers: cluster.Brokers, Job: job, InstanceID: id, Standbys: 1, StateDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
		workers.Go(func() {
			if err := e2e.Job(input, output).Run(ctx, config); err != nil {
				t.Error(err)
			}
		})
	}
	want := regexp.MustCompile(`(?s)2 of 2 tasks running, lag 1\n.*first +(\S+) +1 +1 .*second .*main/0 +\w+ +\w+ +\d+% [^\n]* 1 +running, event time \S+, has waited .*down\\x1b\[2J\\n\\tnext\n.*join`)
	shown := func(flags ...string) (match []string) {
		kafkatest.Eventually(t, kafkatest.Timeout, func() error {
			got := invoke(t.Context(), nil, append([]string{"status", job}, flags...)...)
			if match = want.FindStringSubmatch(got.output); match == nil || strings.ContainsAny(got.output, "\x1b\t") {
				return errors.Join(got.err, errors.New(got.output))
			}
			return nil
		})
		return match
	}
	address := shown("--brokers", cluster.Addr())[1]
	shown("--address", address)
	invoke(t.Context(), nil, "status", "other", "--address", address).failedWith(t, `not "other"`)
}
