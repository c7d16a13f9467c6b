// Wordcount reads lines of text, and emits each word's count every time that it grows.
package main

import (
	"context"
	"strings"
	"unicode"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

var (
	lines  = processor.NewTopic("lines", codec.Bytes, codec.String)
	counts = processor.NewTopic("counts", codec.String, codec.JSON[int]())
)

func wordcount() *processor.Job {
	job := processor.NewJob("wordcount")
	words := processor.FlatMap(processor.From(job, lines), func(_ context.Context, _ *processor.Tx, r processor.Record[[]byte, string]) ([]string, error) {
		return strings.FieldsFunc(strings.ToLower(r.Value), func(c rune) bool { return !unicode.IsLetter(c) }), nil
	})
	byWord := processor.Rekey(words, "by-word", codec.String, codec.String, func(r processor.Record[[]byte, string]) string { return r.Value })

	seen := processor.NewTable(byWord.Stage(), "seen", codec.String, codec.JSON[int]())
	processor.Map(byWord, func(_ context.Context, tx *processor.Tx, r processor.Record[string, string]) (int, error) {
		n, _ := seen.Get(tx, r.Key)
		seen.Put(tx, r.Key, n+1)
		return n + 1, nil
	}).To(counts)
	return job
}

func main() { processor.Main(wordcount) }
