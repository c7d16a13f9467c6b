// Command relay re-keys records, rejects those with the value "bad", and passes the rest on with their headers. It has
// no event time, and compiles with the first release too.
package main

import (
	"context"
	"flag"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type record = processor.Record[string, string]

func main() {
	input, output := flag.String("input", "", ""), flag.String("output", "", "")
	processor.Main(func() *processor.Job {
		job := processor.NewJob("relay")
		records := processor.From(job, processor.NewTopic(*input, codec.String, codec.String))
		moved := processor.Rekey(records, "moved", codec.String, codec.String, func(r record) string { return "new-" + r.Key })
		moved.Handle(func(_ context.Context, _ *processor.Tx, r record) error {
			if r.Value == "bad" {
				return processor.Reject(nil)
			}
			return nil
		})
		moved.To(processor.NewTopic(*output, codec.String, codec.String))
		return job
	})
}
