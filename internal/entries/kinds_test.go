package entries_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/testing/kafkatest"
	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
)

func TestATimerThatIsSetByHandFiresOnceAtItsTime(t *testing.T) {
	b := newBank(t, 1)
	b.more = func(job *processor.Job, in *payments, out *processor.Topic[string, string]) {
		reminders := processor.NewTimer(job, "reminders", codec.String, processor.EventClock, func(_ context.Context, tx *processor.Tx, key string, at time.Time) error {
			out.Emit(tx, key, fmt.Sprint("remind ", key, " after ", at.Sub(noon)))
			return nil
		})
		in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
			reminders.Set(tx, r.Key, r.Timestamp.Add(time.Hour))
			return nil
		})
	}
	b.pay(0, "earlier", "later", "never", "same")
	b.pay(time.Minute, "earlier", "later", "never") // These are now queued for another time than they are due.
	b.run()
	b.get("reminders", `"later"`).is(`{"key":"later","value":"2026-01-31T13:01:00Z"}`)
	b.put(execute("reminders"), `"later"`, `"noon"`).refuses("the value")
	b.load(execute("reminders"), `{"key":"earlier","value":"2026-01-31T12:30:00Z"}`, `{"key":"later","value":"2026-01-31T15:00:00Z"}`,
		`{"key":"never","delete":true}`, `{"key":"overdue","value":"2026-01-31T11:00:00Z"}`).says("Done: 1 added, 2 changed, 1 deleted.")

	b.runGives("remind overdue after -1h0m0s")
	b.pay(2*time.Hour, "x")
	b.runGives("remind earlier after 30m0s", "remind same after 1h0m0s", "x=1")
	b.pay(9*time.Hour, "y")
	b.runGives("remind later after 3h0m0s", "remind x after 3h0m0s", "y=1")
}

func TestAnEntryThatIsPutByHandExpires(t *testing.T) {
	b := newBank(t, 1)
	b.more = func(job *processor.Job, in *payments, _ *processor.Topic[string, string]) {
		processor.NewTable(job, "sessions", codec.String, codec.Int64).TTL(processor.WallClock, time.Hour)
		recent := processor.NewTable(job, "recent", codec.String, codec.Int64).TTL(processor.EventClock, time.Hour)
		in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
			recent.Put(tx, r.Key, 1)
			return nil
		})
	}
	b.run()
	b.put(execute("recent"), `"a"`, `1`).refuses("no event time yet")
	b.put(execute("sessions"), `"a"`, `1`).says(`+ {"key":"a","value":1,"expires":"`)
	b.pay(0, "kept", "shortened")
	b.pay(time.Millisecond, "kept")
	b.run()
	b.load(execute("recent"), `{"key":"new","value":2}`, `{"key":"long","value":3,"expires":"2026-01-31T20:00:00Z"}`,
		`{"key":"shortened","value":4,"expires":"2026-01-31T12:10:00Z"}`, `{"key":"gone","value":5,"expires":"2026-01-31T11:00:00Z"}`,
	).says("Done: 2 added, 1 changed, 0 deleted, 1 left out as expired.")
	b.get("recent", `"new"`).says(`{"key":"new","value":2,"expires":"2026-01-31T13:00:00`)

	b.pay(30*time.Minute, "x")
	b.run()
	b.storesOf("recent", "kept", "long", "new", "x")
	b.pay(2*time.Hour, "y")
	b.run()
	b.storesOf("recent", "long", "y")
	b.dump("recent").is(`{"key":"long","value":3,"expires":"2026-01-31T20:00:00Z"}`, `{"key":"y","value":1,"expires":"2026-01-31T15:00:00Z"}`)
	b.load(execute("recent"), `{"key":"long","value":3,"expires":"2026-01-31T11:00:00Z"}`).says("Done: 0 added, 0 changed, 1 deleted.")
	b.get("recent", `"long"`).refuses("no entry")
}

// storesOf requires that the changelog holds exactly these keys of a table, expired or not.
func (b *bank) storesOf(table string, want ...string) {
	b.t.Helper()
	stored := map[string]bool{}
	for _, r := range b.Read(b.job + "-main-changelog") {
		if key, ours := strings.CutPrefix(string(r.Key), table+"\x00"); ours && r.Value != nil {
			stored[key] = true
		} else if ours {
			delete(stored, key)
		}
	}
	if got := slices.Sorted(maps.Keys(stored)); !slices.Equal(got, want) {
		b.t.Errorf("the changelog holds %q, want %q", got, want)
	}
}

func TestTheStateOfBuiltInStepsIsReadAndNotChanged(t *testing.T) {
	b := newBank(t, 1)
	rates := b.Topic("rates", 1)
	b.more = func(job *processor.Job, in *payments, out *processor.Topic[string, string]) {
		count := processor.Fold[string, account, int64]{
			Codec: codec.Int64, Add: func(n int64, _ payment) int64 { return n + 1 }, Merge: func(a, b int64) int64 { return a + b },
		}
		for name, windows := range []processor.Windows{processor.Tumbling(time.Hour), processor.Sessions(time.Hour), processor.Sliding(time.Hour)} {
			results, _ := processor.Aggregate(in, fmt.Sprint("window", name), windows, count)
			results.Handle(func(context.Context, *processor.Tx, processor.Record[string, processor.Window[int64]]) error {
				return nil
			})
		}
		processor.Distinct(in, "seen", time.Hour, nil).Handle(func(context.Context, *processor.Tx, payment) error { return nil })
		other := processor.From(job.Stage("other"), processor.NewTopic(rates, codec.String, codec.String))
		processor.AsView(other, "view", codec.String).To(out)
		processor.AsLatest(other, "latest")
		processor.AsLookup(other, "lookup")
	}
	b.pay(time.Minute, "a", "a")
	b.Produce(rates, kafkatest.Record("eur", "1"), kafkatest.Record("eur", "2"), kafkatest.Record("dem", "3"), &kgo.Record{Key: []byte("dem")})
	b.run()
	b.dump("window0").is(`{"key":"a","value":2,"start":"2026-01-31T12:00:00Z","end":"2026-01-31T13:00:00Z"}`)
	b.get("window1", `"a"`).is(`{"key":"a","value":2,"end":"2026-01-31T13:01:00Z"}`)
	b.dump("window2").refuses("bookkeeping")
	b.dump("seen").says(`{"key":"a","value":"2026-01-31T12:01:00Z"`)
	for _, table := range []string{"view", "latest", "lookup"} {
		b.dump(table).is(`{"key":"eur","value":"2"}`)
	}
	for _, table := range []string{"view", "latest", "lookup", "window0", "seen"} {
		b.delete(execute(table), `"a"`).refuses("cannot be changed by hand")
	}
}

func TestTheRequestsOfAnEffectAreRead(t *testing.T) {
	b := newBank(t, 1)
	b.more = func(job *processor.Job, in *payments, _ *processor.Topic[string, string]) {
		type request = processor.Request[string, account]
		charges := processor.NewEffect(job, "charges", codec.String, codec.JSON[account](), processor.Calls{},
			func(context.Context, request) (bool, error) { return false, processor.Retry(errors.New("down")) },
			func(context.Context, *processor.Tx, request, bool, error) error { return nil })
		in.Handle(func(_ context.Context, tx *processor.Tx, r payment) error {
			charges.Request(tx, r.Key, r.Value)
			return nil
		})
	}
	b.pay(0, "a", "b")
	defer b.start()()
	kafkatest.Eventually(t, kafkatest.Timeout, func() error { return b.get("charges", `"b"`).err })
	b.get("charges", `"a"`).says(`{"key":"a","value":{"cents":1},"id":"`)
	b.delete(execute("charges"), `"a"`).refuses("may already have been made")
}
