package cookbook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

type Price struct {
	Cents int64 `json:"cents"`
}

func priced(prices *processor.Topic[string, Price], sold *processor.Topic[string, string], charged *processor.Topic[string, Price]) *processor.Job {
	job := processor.NewJob("priced")
	table := processor.Global(job, prices)
	processor.Map(processor.From(job, sold), func(_ context.Context, tx *processor.Tx, r processor.Record[string, string]) (Price, error) {
		price, found := table.Get(tx, r.Value)
		if !found {
			return price, processor.Reject(fmt.Errorf("no price for %q", r.Value))
		}
		return price, nil
	}).To(charged)
	return job
}

func TestLoadFromAFile(t *testing.T) {
	c := kafkatest.Start(t)
	prices, sold, charged := c.Topic("prices", 2, "cleanup.policy=compact"), c.Topic("sold", 3), c.Topic("charged", 1)
	file := filepath.Join(t.TempDir(), "prices.csv")
	if err := os.WriteFile(file, []byte("item,cents\r\ntea,300\r\ncake,450\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	produce := kafkatest.Run(t, kafkatest.Build(t, "../../cmd/lockstep"), "produce", prices, file, "--key", "item", "--brokers", c.Addr())
	expect(t, produce.Wait(), "0")
	c.Produce(sold, kafkatest.Record("ann", "cake"))

	job := priced(processor.NewTopic(prices, codec.String, codec.JSON[Price]()),
		processor.NewTopic(sold, codec.String, codec.String), processor.NewTopic(charged, codec.String, codec.JSON[Price]()))
	err := job.Run(c.Context(), processor.Config{Brokers: c.Brokers, Job: c.Name("priced"), StateDir: t.TempDir(), UntilEnd: true, HTTP: "off"})
	expect(t, err, "<nil>")
	expect(t, c.Values(charged), `[{"cents":450}]`)
}
