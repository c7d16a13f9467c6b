// Nexmark runs one query of the Nexmark suite, over the events of an auction site. Each query has a file.
package main

import (
	"flag"
	"log"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

var (
	query  = flag.String("query", "q0", "the query's `name`, such as q5")
	input  = flag.String("input", "events", "the `topic` of events")
	side   = flag.String("side", "side", "the `topic` of the table that q13 looks up")
	output = flag.String("output", "results", "the `topic` for the query's results")
)

var queries = map[string]func(*processor.Job, *events){
	"q0": q0, "q3": q3, "q4": q4, "q5": q5, "q7": q7, "q8": q8,
	"q11": q11, "q13": q13, "q17": q17, "q18": q18, "q19": q19, "q20": q20,
}

func main() { processor.Main(func() *processor.Job { return build(*query) }) }

func build(name string) *processor.Job {
	declare, ok := queries[name]
	if !ok {
		log.Fatalf("--query: no query is called %q", name)
	}
	job := processor.NewJob("nexmark-" + name)
	declare(job, processor.From(job, processor.NewTopic(*input, codec.String, codec.JSON[Event]())))
	return job
}

// results is the output topic, with JSON for its keys and values.
func results[K, V any]() *processor.Topic[K, V] {
	return processor.NewTopic(*output, codec.JSON[K](), codec.JSON[V]())
}
