package entries_test

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lockstep-streams/lockstep/internal/entries"
	"github.com/lockstep-streams/lockstep/internal/operate"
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

// countVisits keeps keys that are not those of the records, and one that belongs to no record.
func countVisits(job *processor.Job, in *payments, out *processor.Topic[string, string]) {
	visits := processor.NewTable(job, "visits", codec.String, codec.Int64).RoutedBy(func(key string) []byte {
		if account, found := strings.CutPrefix(key, "of "); found {
			return []byte(account)
		}
		return nil
	})
	in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
		n, _ := visits.Get(tx, "of "+r.Key)
		visits.Put(tx, "of "+r.Key, n+1)
		out.Emit(tx, r.Key, fmt.Sprint("visits of ", r.Key, "=", n+1))
		return nil
	})
}

func TestStateIsChangedByHandAroundARescale(t *testing.T) {
	b := newBank(t, 2)
	b.more = countVisits
	b.pay(0, named("a", 24)...)
	b.run()
	b.put(execute("visits"), `"of x"`, `10`).says("Done")
	b.put(execute("visits"), `"note"`, `1`).refuses("--task")
	b.put(entries.Target{Table: "visits", Task: new(int32(1)), Execute: true}, `"note"`, `1`).says("Done")
	before := b.dump("accounts").says("a23")

	b.pay(0, "a00", "x") // These are unread, and so are handed over.
	b.grow(5)
	b.dump("accounts").says(before)
	b.put(execute("accounts"), `"a00"`, `{"cents":100}`).refuses("--rescale")
	b.command(func(ctx context.Context, job *operate.Job) error { return job.Rescale(ctx) }).says("rescaled")
	b.dump("accounts").says(before)
	b.dump("visits").says(`{"key":"note","value":1,"task":1,"tasks":5}` + "\n" + `{"key":"of a00","value":1}` + "\n")
	b.load(execute("accounts"), `{"key":"a00","value":{"cents":100}}`, `{"key":"y","value":{"cents":200}}`, `{"key":"a01","delete":true}`).says("Done")
	b.load(execute("visits"), `{"key":"of y","value":20}`, `{"key":"of z","value":30}`).says("Done")
	b.pay(0, "a01", "y", "z")
	b.runGives("a00=101", "a01=1", "visits of a00=2", "visits of a01=2", "visits of x=11", "visits of y=21", "visits of z=31", "x=1", "y=201", "z=1")

	b.put(execute("accounts"), `"z"`, `{"cents":300}`).says("Done")
	b.pay(0, "z")
	b.runGives("visits of z=32", "z=301")
}

// grow gives the input so many partitions, and has later payments use them.
func (b *bank) grow(partitions int) {
	b.t.Helper()
	if added, err := b.Admin.UpdatePartitions(b.Context(), partitions, b.input); cmp.Or(err, added.Error()) != nil {
		b.t.Fatal(err, added.Error())
	}
	kafkatest.Eventually(b.t, kafkatest.Timeout, func() error {
		b.Client = b.NewClient()
		ends, err := kadm.NewClient(b.Client).ListEndOffsets(b.Context(), b.input)
		if len(ends[b.input]) != partitions {
			return fmt.Errorf("there are %d partitions: %w", len(ends[b.input]), err)
		}
		return ends.Error()
	})
}

func TestARestoreTakesBackAChangeByHand(t *testing.T) {
	b := newBank(t, 1)
	b.pay(0, "a")
	b.run()
	b.put(execute("accounts"), `"a"`, `{"cents":10}`).says("Done")
	file := filepath.Join(t.TempDir(), "savepoint")
	b.command(func(ctx context.Context, job *operate.Job) error { return job.Save(ctx, file) }).is()
	b.delete(execute("accounts"), `"a"`).says("Done")
	b.command(func(ctx context.Context, job *operate.Job) error { return job.Restore(ctx, file, true) }).says("")
	b.put(execute("accounts"), `"b"`, `{"cents":20}`).says("Done")
	b.pay(0, "a", "b")
	b.runGives("a=11", "b=21")
}
