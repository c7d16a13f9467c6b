package processor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep-streams/lockstep/processor"
	"github.com/lockstep-streams/lockstep/processor/codec"
	"github.com/lockstep-streams/lockstep/processor/processortest"
)

type parcel = processor.Record[string, string]

var (
	parcels   = processor.NewTopic("parcels", codec.String, codec.String)
	delivered = processor.NewTopic("delivered", codec.String, codec.String)
)

// relay passes records through two re-keys and a slow call, and then rejects those whose value starts with "bad".
func relay(timed bool) *processor.Job {
	job := processor.NewJob("relay")
	s := processor.Rekey(processor.From(job, parcels), "first", codec.String, codec.String, func(r parcel) string { return r.Key + "1" })
	s = processor.MapAsync(s, "weigh", processor.Calls{}, func(_ context.Context, r parcel) (string, error) { return r.Value, nil })
	s = processor.Rekey(s, "second", codec.String, codec.String, func(r parcel) string { return r.Key + "2" })
	s.Handle(func(_ context.Context, _ *processor.Tx, r parcel) error {
		if strings.HasPrefix(r.Value, "bad") {
			return processor.Reject(nil)
		}
		return nil
	})
	s.To(delivered)
	if timed {
		processor.NewTable(s.Stage(), "seen", codec.String, codec.String).TTL(processor.EventClock, time.Hour)
	}
	return job
}

func TestALetterNamesItsOriginBehindTwoReKeysAndNoOutputDoes(t *testing.T) {
	for seed := range uint64(8) {
		d := processortest.New(t, relay(seed%2 == 1), processortest.Options{Partitions: 3, Seed: seed})
		// A user's header of the same name is the user's.
		theirs := [][]processor.Header{nil, {{Key: "a", Value: []byte("b")}}, {{Key: "lockstep.origin", Value: []byte("theirs")}}}
		var want []string
		for i := range 9 {
			partition := int32(i % 3)
			m := processor.Message[string, string]{Key: fmt.Sprint(i), Value: "bad", Partition: &partition, Headers: theirs[i/3]}
			processortest.SendMessage(d, parcels, m)
			want = append(want, fmt.Sprintf("%d12 parcels[%d]@%d", i, i%3, i/3))
		}
		for range 2 {
			var got []string
			for _, letter := range d.DeadLetters() {
				got = append(got, fmt.Sprintf("%s %s", letter.Key, letter.Origin))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("seed %d: the letters are %q", seed, got)
			}
			d.Redrive()
		}
		sent := d.RedriveSome(func(letter processortest.DeadLetter) ([]byte, bool) {
			return append([]byte("not "), letter.Value...), letter.Key[0] != '0'
		})
		results := processortest.Read(d, delivered)
		for _, r := range results {
			if diff := cmp.Diff(theirs[(r.Key[0]-'0')/3], r.Headers); diff != "" || r.Value != "not bad" {
				t.Errorf("seed %d: key %s has the value %q, and the headers (-want +got):\n%s", seed, r.Key, r.Value, diff)
			}
		}
		if sent != 8 || len(results) != 8 || d.Redrive() != 1 {
			t.Errorf("seed %d: %d were sent, and %d came out", seed, sent, len(results))
		}
	}
}

func TestARecordThatJustFitsItsReKeyGoesWithoutItsOrigin(t *testing.T) {
	d := processortest.New(t, relay(false), processortest.Options{})
	processortest.Send(d, parcels, "k", strings.Repeat("x", 1<<20-105))
	if got := processortest.Read(d, delivered); len(got) != 1 {
		t.Errorf("%d records came out", len(got))
	}
}

func TestAStopBehindAReKeyNamesTheOrigin(t *testing.T) {
	job := processor.NewJob("relay")
	processor.Rekey(processor.From(job, parcels), "first", codec.String, codec.String, func(r parcel) string { return r.Key }).
		Handle(func(context.Context, *processor.Tx, parcel) error { return fmt.Errorf("broken") })
	d := processortest.New(t, job, processortest.Options{Partitions: 1})
	processortest.Send(d, parcels, "k", "v")
	if err := d.Err(); err == nil || !strings.Contains(err.Error(), "first read at offset 0 of parcels[0]: broken") {
		t.Errorf("the job stopped with %v", err)
	}
}
