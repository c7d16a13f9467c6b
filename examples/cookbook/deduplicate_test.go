package cookbook

import (
	"testing"
	"time"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type Payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

var (
	payments = processor.NewTopic("payments", codec.String, codec.JSON[Payment]()) // by account
	accepted = processor.NewTopic("accepted", codec.String, codec.JSON[Payment]())
)

func deduplicate() *processor.Job {
	job := processor.NewJob("deduplicate")
	id := func(r processor.Record[string, Payment]) string { return r.Key + "/" + r.Value.ID }
	processor.Distinct(processor.From(job, payments), "seen", 24*time.Hour, id).To(accepted)
	return job
}

func TestDeduplicate(t *testing.T) {
	d := processortest.New(t, deduplicate(), processortest.Options{Seed: 1})
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	d.Advance(23 * time.Hour)
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	processortest.Send(d, payments, "ann", Payment{"p-2", 200})
	expect(t, processortest.Values(d, accepted), "[{p-1 100} {p-2 200}]")

	d.Advance(2 * time.Hour)
	processortest.Send(d, payments, "ann", Payment{"p-1", 100})
	expect(t, processortest.Values(d, accepted), "[{p-1 100}]") // The pitfall.
}
