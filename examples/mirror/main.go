// Mirror keeps PostgreSQL tables equal in a second database, by way of Kafka. The tables must exist there, and start empty.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-streams/lockstep/processor"
	sink "github.com/lockstep-streams/lockstep/sink/postgres"
	source "github.com/lockstep-streams/lockstep/source/postgres"
)

var (
	sourceURL = flag.String("source", "", "the `URL` of the database to follow; give passwords in PGPASSFILE")
	targetURL = flag.String("target", "", "the `URL` of the database to keep equal")
	tables    = flag.String("tables", "", "the tables' `names`, such as orders,sales.Items; their case counts")
)

// leastMemory is what a sink needs.
const leastMemory = 16 << 20

func main() { processor.Main(processor.Named("mirror"), follow, land) }

func follow(ctx context.Context, config processor.Config) error {
	if *sourceURL == "" || *targetURL == "" || len(tableNames()) == 0 {
		return errors.New("mirror needs --source, --target and --tables")
	}
	if *sourceURL == *targetURL {
		return errors.New("--source and --target are the same database, in which each change would cause another")
	}
	var followed []source.Followed
	for _, name := range tableNames() {
		followed = append(followed, table(config.Job, name))
	}
	return source.Source(source.Options{URL: *sourceURL}, followed...)(ctx, config)
}

// land runs one sink for each table.
func land(ctx context.Context, config processor.Config) error {
	sinks, ctx := errgroup.WithContext(ctx)
	if *targetURL == "" || *sourceURL == *targetURL {
		return nil // The source says so.
	}
	config.Memory = max(config.Memory/int64(max(len(tableNames()), 1)), leastMemory)
	for _, name := range tableNames() {
		run := sink.Sink(sink.Options{URL: *targetURL, LatestByKey: true}, table(config.Job, name).Topic(), target(name).statements)
		sinks.Go(func() error { return run(ctx, config) })
	}
	return sinks.Wait()
}

func tableNames() (names []string) {
	for name := range strings.SplitSeq(*tables, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

var notInTopics = regexp.MustCompile(`[^A-Za-z0-9_.]`)

// table has the topic JOB-TABLE. That has one partition, so a truncate and a changed key keep their places.
func table(job, name string) *source.Table[string, source.Row] {
	escaped := notInTopics.ReplaceAllStringFunc(name, func(letter string) string { return fmt.Sprintf("-%x", letter) })
	return source.NewTable[string, source.Row](quoteTable(name), job+"-"+escaped)
}

func quoteTable(name string) string { return pgx.Identifier(strings.SplitN(name, ".", 2)).Sanitize() }
