package entries_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/entries"
	"github.com/lockstep-streams/lockstep/internal/partitioner"
	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func TestADumpSeedsAJobWithOtherPartitions(t *testing.T) {
	b := newBank(t, 2)
	keys := append(named("a", 30), "\xff")
	b.pay(0, keys...)
	b.run()
	dumped := b.dump("accounts").says(`"key_base64":"/w=="`)

	b.job, b.input = b.Name("copy"), b.Topic("payments", 5)
	b.run()
	b.load(execute("accounts"), dumped).refuses("too few entries to show where keys belong")
	b.load(entries.Target{Table: "accounts", Rule: partitioner.Murmur2, Execute: true}, dumped).says("Done: 31 added")
	b.dump("accounts").says(dumped)
	b.pay(0, keys...)
	var want []string
	for _, key := range keys {
		want = append(want, key+"=2")
	}
	b.runGives(want...)
}

func TestANewKeyFollowsThePartitionerOfTheOthers(t *testing.T) {
	b := newBank(t, 4)
	pay := func(keys ...string) {
		for _, key := range keys {
			b.ProduceTo(b.input, partitioner.CRC32.Partition([]byte(key), 4), kafkatest.Record(key, `{"cents":1}`))
		}
	}
	pay(named("a", 12)...)
	b.run()
	b.load(execute("accounts"), `{"key":"x","value":{"cents":1}}`, `{"key":"y","value":{"cents":2}}`, `{"key":"z","value":{"cents":3}}`).says("Done")
	pay("x", "y", "z")
	b.runGives("x=2", "y=3", "z=4")
}

// countByTask keeps the number of each task's payments under one key.
func countByTask(job *processor.Job, in *payments, out *processor.Topic[string, string]) {
	counts := processor.NewTable(job, "counts", codec.String, codec.Int64)
	in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
		n, _ := counts.Get(tx, "all")
		counts.Put(tx, "all", n+1)
		out.Emit(tx, r.Key, fmt.Sprint("count of ", r.Partition, "=", n+1))
		return nil
	})
}

func TestAKeyThatDoesNotTellItsTaskNeedsOne(t *testing.T) {
	b := newBank(t, 2)
	b.more = countByTask
	payBoth := func() {
		b.ProduceTo(b.input, 0, kafkatest.Record("a", `{"cents":1}`))
		b.ProduceTo(b.input, 1, kafkatest.Record("d", `{"cents":1}`))
	}
	payBoth()
	b.run()
	lines := []string{`{"key":"all","value":1,"task":0,"tasks":2}`, `{"key":"all","value":1,"task":1,"tasks":2}`}
	b.dump("counts").is(lines...)
	b.get("counts", `"all"`).is(lines...)
	b.load(execute("counts"), lines...).says("2 already so")
	b.put(execute("counts"), `"all"`, `10`).refuses("the tasks [0 1] each have an entry")
	b.put(execute("counts"), `"other"`, `10`).refuses("do not lie by their keys")
	b.put(entries.Target{Table: "counts", Task: new(int32(1)), Execute: true}, `"all"`, `10`).says("Done")
	payBoth()
	b.runGives("a=2", "count of 0=2", "count of 1=11", "d=2")
}
