package processor_test

import (
	"context"
	"strings"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func ExamplePartitions() {
	job := processor.NewJob("by-page")
	visits := processor.From(job, processor.NewTopic("visits", codec.String, codec.String)) // from a user to a page
	byPage := processor.Rekey(visits, "by-page", codec.String, codec.String, func(r processor.Record[string, string]) string { return r.Value })
	processor.Partitions(byPage.Stage(), 48) // however few the topic has
	byPage.To(processor.NewTopic("pages", codec.String, codec.String))
}

func ExampleTable_RoutedBy() {
	job := processor.NewJob("daily")
	// The records are keyed by account, and the table by account and day.
	daily := processor.NewTable(job, "daily", codec.String, codec.Int64).RoutedBy(func(key string) []byte {
		_, account, _ := strings.Cut(key, " ")
		return []byte(account)
	})
	payments := processor.NewTopic("payments", codec.String, codec.Int64)
	processor.From(job, payments).Handle(func(_ context.Context, tx *processor.Tx, r processor.Record[string, int64]) error {
		key := r.Timestamp.UTC().Format("2006-01-02 ") + r.Key
		cents, _ := daily.Get(tx, key)
		daily.Put(tx, key, cents+r.Value)
		return nil
	})
}
