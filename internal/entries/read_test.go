package entries_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/state"
)

// changelogRecord sets an account, as a worker would.
func changelogRecord(key, value string) *kgo.Record {
	return kafkatest.Record("accounts\x00"+key, string([]byte{state.Version})+value)
}

func TestADumpLeavesOutWhatWasAborted(t *testing.T) {
	b := newBank(t, 1)
	b.pay(0, "a")
	b.run()
	_, end := b.Begin(b.job+"-main-changelog", changelogRecord("a", `{"cents":9}`), changelogRecord("b", `{"cents":9}`))
	end(false)
	b.dump("accounts").is(`{"key":"a","value":{"cents":1}}`)
}

func TestAValueThatDoesNotDecodeIsReportedAndCanBeReplaced(t *testing.T) {
	b := newBank(t, 1)
	b.pay(0, "a", "b")
	b.run()
	log := b.Read(b.job + "-main-changelog")
	b.Produce(b.job+"-main-changelog", changelogRecord("a", "{"), &kgo.Record{Key: []byte(state.CommitKey), Value: log[len(log)-1].Value})
	got := b.dump("accounts")
	if !strings.HasPrefix(got.out, `{"key":"a","value":null,"value_base64":"ew==","error":"the value does not decode: `) ||
		!strings.Contains(fmt.Sprint(got.err), "1 of the 2 entries do not decode") {
		t.Errorf("it printed, with the error %v:\n%s", got.err, got.out)
	}
	b.put(execute("accounts"), `"a"`, `{"cents":7}`).says("Done")
	b.pay(0, "a")
	b.runGives("a=8")
}

func TestAChangelogThatWasCutIsNotTakenForTheTable(t *testing.T) {
	b := newBank(t, 1)
	b.pay(0, "a")
	b.run()
	name := b.job + "-main-changelog"
	b.DeleteTopic(name)
	b.dump("accounts").refuses("was deleted")
	b.CreateTopic(name, 1, "cleanup.policy=compact")
	b.dump("accounts").refuses("the offsets are those of commit")
}

// Each payment is in two entries of its task, which a dump in the middle of a commit would show to differ.
func TestADumpOfARunningJobShowsWholeCommits(t *testing.T) {
	b := newBank(t, 1)
	b.more = func(job *processor.Job, in *payments, _ *processor.Topic[string, string]) {
		counts := processor.NewTable(job, "counts", codec.String, codec.Int64)
		in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
			for _, key := range named("c", 50) {
				counts.Put(tx, key, r.Offset)
			}
			return nil
		})
	}
	b.pay(0, "a")
	b.run()
	defer b.start()()
	offsets := map[string]bool{}
	kafkatest.Eventually(t, kafkatest.Timeout, func() error {
		for range 3 {
			b.pay(0, "a")
		}
		values := regexp.MustCompile(`"value":\d+`).FindAllString(b.dump("counts").says("c00"), -1)
		if len(values) != 50 || len(slices.Compact(slices.Clone(values))) != 1 {
			t.Fatalf("the values are %v", values)
		}
		if offsets[values[0]] = true; len(offsets) < 4 {
			return errors.New("the job has not gone on")
		}
		return nil
	})
}
